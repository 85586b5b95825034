import type { Clock } from '../support/clock.js';
import { Chain, type Chained } from '../support/collections.js';

/** A smaller round says too little about the next: so many loads, and such a share of the time that one may take. */
const SMALLEST_ROUND = { loads: 4, share: 1 / 30 };
/** A load joins the queue only if it should end within this share of its time, since the pace varies. */
const SHARE_TO_JOIN = 0.9;

/** One load's place in a {@link Limiter}. */
export class Permit implements Chained<Permit> {
  previous: Permit | undefined;
  next: Permit | undefined;
  /** `full` and `late` are refusals: the queue had no room, or the load could not have ended in time. */
  state: 'new' | 'queued' | 'running' | 'blocked' | 'released' | 'full' | 'late' = 'new';
  /** Set if the load had to queue; resolves when it has left the queue, for whatever reason. */
  turn: Promise<void> | undefined;
  wake: (() => void) | undefined;
  enteredAt = 0;
  startedAt = 0;

  constructor(
    readonly limiter: Limiter,
    readonly concurrency: number,
    /** When its callers get a timeout. */
    readonly endsAt: number,
    /** Another load waits for this one. */
    public nested: boolean,
  ) {}
}

/**
 * Caps loads, queues the rest, and sheds those that could not end in time.
 *
 * A load that waits for a nested read is "blocked". Its slot stays closed to new loads but is lent to nested ones,
 * which also go first. So whenever every slot is held by a waiting parent some nested load can run, and no ring of
 * loads can wait for each other's slots.
 */
export class Limiter {
  /** Loads that hold a slot, blocked ones included. */
  running = 0;
  private blocked = 0;
  private readonly waiting = new Chain<Permit>();
  private readonly waitingNested = new Chain<Permit>();
  private readonly pace = new Pace();

  /** Limiters that share a `backlog` share one limit on their queues. */
  constructor(
    private readonly clock: Clock,
    readonly backlog = { size: 0 },
  ) {}

  /** Runs, queues or refuses the permit. */
  enter(permit: Permit, queueLimit: number): void {
    const line = this.lineOf(permit);
    const now = (permit.enteredAt = this.clock.now());
    if (line.size === 0 && this.hasRoomFor(permit)) return this.start(permit, now);
    if (this.backlog.size >= queueLimit) return void (permit.state = 'full');
    // What loads took before this queue formed says nothing about now.
    if (this.waiting.size === 0) this.pace.reset(now);
    // Besides the queue, it waits for the loads that are running and for itself.
    const expectedMs = this.queueMs(permit) + 2 * this.pace.steadyMs;
    if (!permit.nested && expectedMs > Math.max(0, SHARE_TO_JOIN * (permit.endsAt - now)))
      return void (permit.state = 'late');
    permit.state = 'queued';
    permit.turn = new Promise((resolve) => (permit.wake = resolve));
    line.push(permit);
    this.backlog.size++;
  }

  /** Says that a running load now waits for this one. */
  promote(permit: Permit): void {
    const moves = !permit.nested && permit.state === 'queued';
    if (moves) this.waiting.remove(permit);
    permit.nested = true;
    if (!moves) return;
    this.waitingNested.push(permit);
    this.advance();
  }

  /** Says whether the permit's load waits for something other than its source. */
  setBlocked(permit: Permit, blocked: boolean): void {
    if (permit.state !== (blocked ? 'running' : 'blocked')) return;
    permit.state = blocked ? 'blocked' : 'running';
    this.blocked += blocked ? 1 : -1;
    this.advance();
  }

  /** Frees the slot or its place in the queue. Calling it again does nothing. */
  release(permit: Permit): void {
    const { state } = permit;
    if (state === 'queued') return this.dequeue(permit, 'released');
    permit.state = 'released';
    if (state !== 'blocked' && state !== 'running') return;
    if (state === 'blocked') this.blocked--;
    this.running--;
    if (this.waiting.size === 0) return this.advance();

    const now = this.clock.now();
    const size = Math.max(SMALLEST_ROUND.loads, permit.concurrency);
    this.pace.add(now - permit.startedAt, now, size, (permit.endsAt - permit.enteredAt) * SMALLEST_ROUND.share);
    this.advance();
    // Those who joined the queue before its pace was known.
    for (let last; (last = this.waiting.last) && this.queueMs(last) > Math.max(0, last.endsAt - now);) {
      this.dequeue(last, 'late');
    }
  }

  private advance(): void {
    for (let permit; (permit = this.waitingNested.first) && this.hasRoomFor(permit);) this.dequeue(permit, 'running');
    for (let permit; (permit = this.waiting.first) && this.hasRoomFor(permit);) {
      this.dequeue(permit, this.clock.now() + this.pace.steadyMs > permit.endsAt ? 'late' : 'running');
    }
  }

  /** How long the loads in the queue will take; 0 while their pace is not known. */
  private queueMs({ concurrency }: Permit): number {
    return (this.waiting.size / concurrency) * this.pace.steadyMs;
  }

  private dequeue(permit: Permit, state: 'running' | 'released' | 'late'): void {
    this.lineOf(permit).remove(permit);
    this.backlog.size--;
    if (state === 'running') this.start(permit, this.clock.now());
    else permit.state = state;
    permit.wake!();
  }

  private start(permit: Permit, now: number): void {
    permit.state = 'running';
    permit.startedAt = now;
    this.running++;
  }

  private hasRoomFor(permit: Permit): boolean {
    return this.running - (permit.nested ? this.blocked : 0) < permit.concurrency;
  }

  private lineOf(permit: Permit): Chain<Permit> {
    return permit.nested ? this.waitingNested : this.waiting;
  }
}

/**
 * How long the loads ahead of a queue hold their slots, measured in rounds.
 *
 * A refusal rests on it, so it errs on the short side: one slow round may be a cold pool or a busy event loop.
 */
class Pace {
  private lastMs = 0;
  private earlierMs = 0;
  private totalMs = 0;
  private count = 0;
  private roundBeganAt = 0;

  /** The shorter of the last two rounds' means; 0 before there are two. */
  get steadyMs(): number {
    return Math.min(this.lastMs, this.earlierMs);
  }

  /** Takes in a load that has ended `now`. A round lasts for at least `size` loads and `leastMs`. */
  add(heldMs: number, now: number, size: number, leastMs: number): void {
    this.totalMs += heldMs;
    if (++this.count < size || now - this.roundBeganAt < leastMs) return;
    this.roundBeganAt = now;
    this.earlierMs = this.lastMs;
    this.lastMs = this.totalMs / this.count;
    this.totalMs = this.count = 0;
  }

  reset(now: number): void {
    this.roundBeganAt = now;
    this.lastMs = this.earlierMs = this.totalMs = this.count = 0;
  }
}
