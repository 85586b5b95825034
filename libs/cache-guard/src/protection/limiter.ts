import { Chain, type Chained } from '../support/chain.js';

/** One load's place in a {@link Limiter}. */
export class Slot implements Chained<Slot> {
  previous: Slot | undefined;
  next: Slot | undefined;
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
  private readonly waiting = new Chain<Slot>();
  private readonly waitingNested = new Chain<Slot>();

  get queued(): number {
    return this.waiting.size + this.waitingNested.size;
  }

  /** Runs or queues the slot; `false` if `queueLimit` loads already wait. */
  enter(slot: Slot, queueLimit: number): boolean {
    const line = this.lineOf(slot);
    if (line.size === 0 && this.hasRoomFor(slot)) {
      this.start(slot);
      return true;
    }
    if (this.queued >= queueLimit) return false;
    slot.state = 'queued';
    slot.turn = new Promise((resolve) => (slot.wake = resolve));
    line.push(slot);
    return true;
  }

  /** Says that a running load now waits for this one. */
  promote(slot: Slot): void {
    if (slot.nested || slot.state !== 'queued') return;
    this.waiting.remove(slot);
    slot.nested = true;
    this.waitingNested.push(slot);
    this.advance();
  }

  /** Says whether the slot's load waits for a nested read. */
  setBlocked(slot: Slot, blocked: boolean): void {
    if (slot.state !== (blocked ? 'running' : 'blocked')) return;
    slot.state = blocked ? 'blocked' : 'running';
    this.blocked += blocked ? 1 : -1;
    this.advance();
  }

  /** Frees the slot or its place in the queue. Calling it again does nothing. */
  release(slot: Slot): void {
    const { state } = slot;
    slot.state = 'released';
    if (state === 'queued') {
      this.lineOf(slot).remove(slot);
      slot.wake?.();
    }
    if (state === 'blocked') this.blocked--;
    if (state === 'blocked' || state === 'running') this.running--;
    this.advance();
  }

  private advance(): void {
    this.startFrom(this.waitingNested);
    this.startFrom(this.waiting);
  }

  private startFrom(line: Chain<Slot>): void {
    for (let slot = line.first; slot && this.hasRoomFor(slot); slot = line.first) {
      line.remove(slot);
      this.start(slot);
    }
  }

  private start(slot: Slot): void {
    slot.state = 'running';
    this.running++;
    slot.wake?.();
  }

  private hasRoomFor(slot: Slot): boolean {
    return this.running - (slot.nested ? this.blocked : 0) < slot.concurrency;
  }

  private lineOf(slot: Slot): Chain<Slot> {
    return slot.nested ? this.waitingNested : this.waiting;
  }
}
