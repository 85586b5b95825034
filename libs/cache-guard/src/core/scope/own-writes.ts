import type { Clock } from '../../support/clock.js';
import type { LoadScope } from './load-scope.js';
import type { Tracking } from './tracking.js';

/** How long after a read has had to wait the instance counts as one that serves readers. */
const SERVING_MS = 1000;

/**
 * Lets code read its own writes, where their invalidations come from the database a moment later.
 *
 * A request that has written waits at its next read. A job has no context that tells its reads from others, so after
 * its write every read waits. To spare an instance that serves readers, the job then waits at its writes instead.
 */
export class OwnWrites {
  /** Whether every read must wait. */
  arePending = false;
  // Writes are numbered in the order in which they were committed.
  private last = 0;
  private lastOfJobs = 0;
  private lastInvalidated = 0;
  private catchUp: (() => Promise<void>) | undefined;
  private waiting: { readonly upTo: number; readonly done: Promise<void> } | undefined;
  private servingUntil = -Infinity;

  constructor(
    private readonly scope: LoadScope,
    private readonly tracking: Tracking,
    private readonly clock: Clock,
  ) {}

  /** `catchUp` resolves when all that is committed has been invalidated here, or cannot be. It never rejects. */
  follow(catchUp: () => Promise<void>): void {
    this.catchUp = catchUp;
  }

  /** Says that the caller has committed a write. If it `canWait`, it may get a promise to wait for. */
  committed(canWait: boolean): Promise<void> | undefined {
    const request = this.scope.unit()?.request;
    this.last++;
    if (request?.isOpen) return void (request.lastWrite = this.last);
    if (canWait && this.clock.now() < this.servingUntil) return this.wait(this.last);
    this.lastOfJobs = this.last;
    this.arePending = true;
    return undefined;
  }

  /** What the caller's read must wait for, if anything. */
  pending(): Promise<void> | undefined {
    if (this.lastInvalidated === this.last) return undefined;
    if (this.arePending) this.servingUntil = this.clock.now() + SERVING_MS;
    const upTo = Math.max(this.lastOfJobs, this.scope.unit()?.request?.lastWrite ?? 0);
    if (upTo <= this.lastInvalidated) return undefined;
    const done = this.wait(upTo);
    // The same poll may release a writer's result, which a load that ends then has not been waiting for.
    if (this.scope.parent()) void done.then(() => this.tracking.handOver());
    return done;
  }

  /** Says that the database's changes are about to be read. The result says that they have been invalidated. */
  beginCatchUp(): () => void {
    const { last } = this;
    return () => {
      this.lastInvalidated = Math.max(this.lastInvalidated, last);
      this.arePending = this.lastOfJobs > this.lastInvalidated;
    };
  }

  /** Waits until the writes up to this one are invalidated. The reads of a batch get one promise, and stay together. */
  private wait(upTo: number): Promise<void> {
    if (!this.waiting || this.waiting.upTo < upTo) {
      this.waiting = { upTo: this.last, done: this.catchUp!().then(this.beginCatchUp()) };
    }
    return this.waiting.done;
  }
}
