import type { Change } from '../../core/model/change.js';
import { ChangeSet } from './change-set.js';

/** Changes are remembered for at least this long, which is how far a promoted replica may lag. */
const RECENT_MS = 10_000;

/** The changes that Redis has not acknowledged, and those so recent that a new primary may never have got them. */
export class Outbox {
  private readonly waiting = new ChangeSet();
  private recent = new ChangeSet();
  private lessRecent = new ChangeSet();
  private agedAt = performance.now();

  get size(): number {
    return this.waiting.size;
  }

  queue(changes: readonly Change[]): void {
    this.waiting.add(changes);
  }

  /** Notes changes that Redis has applied. Others' count too: their author may be gone by the time of a failover. */
  remember(changes: readonly Change[]): void {
    this.recent.add(changes);
  }

  /** Lets old changes go. It is called only while Redis answers, so an outage of any length forgets none. */
  age(): void {
    const now = performance.now();
    if (now - this.agedAt < RECENT_MS) return;
    this.agedAt = now;
    this.lessRecent = this.recent;
    this.recent = new ChangeSet();
  }

  /** Queues the recent changes again. */
  requeueRecent(): void {
    this.waiting.add(this.lessRecent.take());
    this.waiting.add(this.recent.take());
  }

  take(): Change[] {
    return this.waiting.take();
  }
}
