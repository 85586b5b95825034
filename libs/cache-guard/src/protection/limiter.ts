import { Chain, type Chained } from '../support/chain.js';

/** One load's place in a {@link Limiter}. */
export class Permit implements Chained<Permit> {
  previous: Permit | undefined;
  next: Permit | undefined;
  state: 'new' | 'queued' | 'running' | 'blocked' | 'released' = 'new';
  /** Set if the load had to queue; resolves when it may run, or was released. */
  turn: Promise<void> | undefined;
  wake: (() => void) | undefined;

  constructor(
    readonly concurrency: number,
    /** Another load waits for this one. */
    public nested: boolean,
  ) {}
}

/**
 * Caps the loads of one name and queues the rest.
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

  get queued(): number {
    return this.waiting.size + this.waitingNested.size;
  }

  /** Runs or queues the slot; `false` if `queueLimit` loads already wait. */
  enter(permit: Permit, queueLimit: number): boolean {
    const line = this.lineOf(permit);
    if (line.size === 0 && this.hasRoomFor(permit)) {
      this.start(permit);
      return true;
    }
    if (this.queued >= queueLimit) return false;
    permit.state = 'queued';
    permit.turn = new Promise((resolve) => (permit.wake = resolve));
    line.push(permit);
    return true;
  }

  /** Says that a running load now waits for this one. */
  promote(permit: Permit): void {
    if (permit.nested || permit.state !== 'queued') return;
    this.waiting.remove(permit);
    permit.nested = true;
    this.waitingNested.push(permit);
    this.advance();
  }

  /** Says whether the slot's load waits for a nested read. */
  setBlocked(permit: Permit, blocked: boolean): void {
    if (permit.state !== (blocked ? 'running' : 'blocked')) return;
    permit.state = blocked ? 'blocked' : 'running';
    this.blocked += blocked ? 1 : -1;
    this.advance();
  }

  /** Frees the slot or its place in the queue. Calling it again does nothing. */
  release(permit: Permit): void {
    const { state } = permit;
    permit.state = 'released';
    if (state === 'queued') {
      this.lineOf(permit).remove(permit);
      permit.wake?.();
    }
    if (state === 'blocked') this.blocked--;
    if (state === 'blocked' || state === 'running') this.running--;
    this.advance();
  }

  private advance(): void {
    this.startFrom(this.waitingNested);
    this.startFrom(this.waiting);
  }

  private startFrom(line: Chain<Permit>): void {
    for (let permit = line.first; permit && this.hasRoomFor(permit); permit = line.first) {
      line.remove(permit);
      this.start(permit);
    }
  }

  private start(permit: Permit): void {
    permit.state = 'running';
    this.running++;
    permit.wake?.();
  }

  private hasRoomFor(permit: Permit): boolean {
    return this.running - (permit.nested ? this.blocked : 0) < permit.concurrency;
  }

  private lineOf(permit: Permit): Chain<Permit> {
    return permit.nested ? this.waitingNested : this.waiting;
  }
}
