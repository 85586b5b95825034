import { afterTurn } from '../../support/concurrency.js';
import type { RowsRead } from '../model/dependency-collector.js';
import type { ParentLoad } from '../model/parent-load.js';
import type { LoadScope } from './load-scope.js';

/** Why a load is untracked if its result came from a statement that it did not send. */
export const MERGED: RowsRead = {
  tags: [],
  untracked: "it waited for another caller's statement, as through a batcher, a lock or a promise that callers share",
};

/**
 * The core's part in the `track` option: whose statement is being answered.
 *
 * A statement belongs to the load in whose async context it was sent. A batcher that merges callers breaks that rule,
 * and the other loads would seem to have read nothing. Known batchers have hooks. Any other gives itself away when a
 * load ends as soon as somebody else's statement is answered.
 */
export class Tracking {
  /** Set by `CacheGuardPostgresModule`, before any method is bound. */
  isOn = false;
  /** While a result is being handed over: the loads that have a reason of their own to be running. */
  private awake: Set<ParentLoad | undefined> | undefined;
  private handedOver = 0;

  constructor(private readonly scope: LoadScope) {}

  turnOn(): void {
    this.isOn = true;
  }

  /** The load or `@CachePut` method whose entry depends on the caller's statements. */
  reader(): ParentLoad | undefined {
    const builder = this.isOn ? this.scope.builder() : undefined;
    return builder?.tracks ? builder : undefined;
  }

  /** Says that the caller is about to get a statement's result. */
  handOver(): void {
    if (!this.isOn || !this.scope.isOn) return;
    const number = ++this.handedOver;
    // Results that come together count as one, until the last of them has reached its callers.
    afterTurn(() => {
      if (number === this.handedOver) this.awake = undefined;
    });
    (this.awake ??= new Set()).add(this.scope.parent());
  }

  /** Says that a load has begun, or has got the result of a nested read. */
  wake(load: ParentLoad): void {
    this.awake?.add(load);
  }

  /** Whether only another caller's result can have woken this load. */
  isWokenByOther(load: ParentLoad): boolean {
    return this.awake !== undefined && !this.awake.has(load);
  }
}
