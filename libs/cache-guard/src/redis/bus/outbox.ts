import type { Change } from '../../core/model/change.js';
import { ChangeSet } from './change-set.js';

/**
 * Why changes wait. `queued` ones have not reached the bus. `parked` ones have, but their keys' shard has not got
 * them. `heard` ones are parked on another instance, which may be gone by the time that the shard is back.
 */
export type Queue = 'queued' | 'parked' | 'heard';

const NOTHING: readonly ChangeSet[] = [];

/** The changes that Redis lacks. What they touch is not read from Redis, so all else can be while they are sent. */
export class Outbox {
  private readonly queues: Record<Queue, ChangeSet> = {
    queued: new ChangeSet(),
    parked: new ChangeSet(),
    heard: new ChangeSet(),
  };
  private sending = NOTHING;

  /** How many of them this instance has to send. */
  get size(): number {
    return this.sending.reduce((size, set) => size + set.size, this.queues.queued.size + this.queues.parked.size);
  }

  /** All of them. A read keeps this from when it is sent, since Redis may take a change between then and its reply. */
  get unsent(): readonly ChangeSet[] {
    const { queued, parked, heard } = this.queues;
    return queued.size + parked.size + heard.size === 0 ? this.sending : [queued, parked, heard, ...this.sending];
  }

  add(queue: Queue, changes: Iterable<Change>): void {
    this.queues[queue].add(changes);
  }

  /** Notes that another instance has got these changes through. */
  hearApplied(changes: readonly Change[]): void {
    this.queues.heard.remove(changes);
  }

  /** Empties a queue. Its changes are held until they are released. */
  take(queue: Queue): ChangeSet | undefined {
    const set = this.queues[queue];
    if (set.size === 0) return undefined;
    this.queues[queue] = new ChangeSet();
    this.hold(set);
    return set;
  }

  /** Whether a queue has overflowed. Its `clear` needs only the head's shard. */
  clears(queue: Queue): boolean {
    return this.queues[queue].clears;
  }

  /** Counts changes as unsent while the caller sends them. */
  hold(set: ChangeSet): void {
    this.sending = [...this.sending, set];
  }

  release(set: ChangeSet): void {
    this.sending = this.sending.filter((held) => held !== set);
  }
}
