import { type Change, ChangeSet } from '../../core/model/change.js';
import type { Router, Shard } from '../connection/router.js';

/** How long heard changes are left to their author, and as much again at random so that one hearer comes first. */
const TAKEOVER_MS = 2000;

/**
 * Why changes wait. `unsent` ones have not reached the bus. `pending` ones have, but their keys' shard has not got
 * them. `heard` ones are pending on another instance, which may be gone by the time that the shard is back.
 */
export type Queue = (typeof QUEUES)[number];

/** Every {@link Queue}, in the order in which they are sent. */
export const QUEUES = ['unsent', 'pending', 'heard'] as const;

/** The changes of one queue that wait for one shard. */
interface Waiting {
  readonly changes: ChangeSet;
  /** For heard changes: when this instance sends them, unless another is seen to be at it. */
  dueAt?: number;
}

/** The changes that Redis lacks. What they touch is not read from Redis, so all else can be while they are sent. */
export class Outbox {
  /** All of them. A read keeps this from when it is sent, since Redis may take a change between then and its reply. */
  unsent: readonly ChangeSet[] = [];
  /** By shard. Changes that have not reached the bus wait for no shard in particular. */
  private readonly queues: Record<Queue, Map<Shard | undefined, Waiting>> = {
    unsent: new Map(),
    pending: new Map(),
    heard: new Map(),
  };

  constructor(
    private readonly router: Router,
    private readonly random: () => number,
  ) {}

  /** How many of them this instance has to send. */
  get size(): number {
    return sizeOf(this.unsent) - this.sizeIn('heard');
  }

  /** Whether it holds none of its own changes that the shard could lack. */
  isClearFor(shard: Shard): boolean {
    return this.size === this.sizeIn('pending') && !this.queues.pending.has(shard);
  }

  add(queue: Queue, changes: Iterable<Change>): void {
    const byShard = this.queues[queue];
    for (const change of changes) {
      const shard = queue === 'unsent' ? undefined : this.router.shardOfChange(change);
      if (!byShard.has(shard)) byShard.set(shard, { changes: this.hold(new ChangeSet()) });
      byShard.get(shard)!.changes.add([change]);
    }
  }

  /** Notes that another instance has got these changes through. */
  hearApplied(changes: readonly Change[]): void {
    for (const [shard, waiting] of this.queues.heard) {
      if (waiting.changes.remove(changes)) waiting.dueAt = undefined;
      if (!changes.some(({ kind }) => kind === 'clear')) continue;
      this.queues.heard.delete(shard);
      this.release(waiting.changes);
    }
  }

  /** Takes the sets of a queue that can be sent now. They count as unsent until they are released. */
  take(queue: Queue): ChangeSet[] {
    const taken: ChangeSet[] = [];
    for (const [shard, waiting] of this.queues[queue]) {
      // A `clear` needs only the head's shard, and the keys of a shard that was replaced belong to others now.
      const canSend = !shard || waiting.changes.clears || shard.ready || !this.router.shards.includes(shard);
      waiting.dueAt = canSend ? (waiting.dueAt ?? performance.now() + TAKEOVER_MS * (1 + this.random())) : undefined;
      if (!canSend || (queue === 'heard' && performance.now() < waiting.dueAt!)) continue;
      this.queues[queue].delete(shard);
      taken.push(waiting.changes);
    }
    return taken;
  }

  /** Counts changes as unsent while the caller sends them. */
  hold(set: ChangeSet): ChangeSet {
    this.unsent = [...this.unsent, set];
    return set;
  }

  release(set: ChangeSet): void {
    this.unsent = this.unsent.filter((held) => held !== set);
  }

  private sizeIn(queue: Queue): number {
    return sizeOf(Array.from(this.queues[queue].values(), ({ changes }) => changes));
  }
}

function sizeOf(sets: readonly ChangeSet[]): number {
  return sets.reduce((sum, { size }) => sum + size, 0);
}
