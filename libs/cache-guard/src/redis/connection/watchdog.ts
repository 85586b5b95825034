import { Chain, type Chained } from '../../support/collections.js';
import { Silence } from './errors.js';

const TICKS = 10;
/** An upload shows no progress until its reply comes, so it gets one more timeout for each so many bytes. */
const BYTES_PER_TIMEOUT = 1 << 20;

/** An operation that waits for Redis. It is watched until its reply comes, also after its caller has given up. */
export interface Pending extends Chained<Pending> {
  /** The size of its request. */
  readonly bytes: number;
  /** A read gives up behind a long upload. Anything else waits for it. */
  readonly isRead: boolean;
  addedAt: number;
  reject(error: unknown): void;
}

/**
 * Notices a silent Redis, with one timer for all operations of a connection.
 *
 * It counts ticks in which the oldest operation made no progress, not elapsed time. A stalled event loop is therefore
 * one tick however long it lasts, and a long reply or backlog that keeps arriving is no silence at all.
 */
export class Watchdog {
  /** Set from the moment that the oldest operation is overdue until it is answered. */
  silence: Silence | undefined;
  private pending = new Chain<Pending>();
  private timer: NodeJS.Timeout | undefined;
  private oldest: Pending | undefined;
  private lastProgress = 0;
  private ticks = 0;
  private silentTicks = 0;

  constructor(
    private readonly limitMs: number,
    /** How many bytes the connection has received. */
    private readonly progress: () => number,
    /** Called when `silence` begins and when it ends. */
    private readonly onChange: () => void,
  ) {}

  /** How many timeouts the oldest operation may take. */
  get allowance(): number {
    return 1 + (this.pending.first?.bytes ?? 0) / BYTES_PER_TIMEOUT;
  }

  add(operation: Pending): void {
    operation.addedAt = this.ticks;
    this.pending.push(operation);
    this.timer ??= setInterval(() => this.tick(), this.limitMs / TICKS);
    if (this.silence) operation.reject(this.silence);
  }

  remove(operation: Pending): void {
    this.pending.remove(operation);
    if (!this.silence || operation !== this.oldest) return;
    this.silence = undefined;
    this.onChange();
  }

  /** Rejects every operation and stops. */
  abort(error: unknown): void {
    clearInterval(this.timer);
    this.pending.forEach((operation) => operation.reject(error));
    this.pending = new Chain();
  }

  private tick(): void {
    const oldest = this.pending.first;
    const progress = this.progress();
    const isStill = oldest === this.oldest && progress === this.lastProgress;
    this.ticks++;
    this.silentTicks = isStill ? this.silentTicks + 1 : 1;
    this.oldest = oldest;
    this.lastProgress = progress;
    if (!oldest) {
      clearInterval(this.timer);
      this.timer = undefined;
    } else if (this.silentTicks >= TICKS) {
      this.timeOut();
    }
  }

  /** Each operation waits its own time, so a short pause costs only those that were sent at its start. */
  private timeOut(): void {
    const error = this.silence ?? new Silence(this.limitMs);
    if (!this.silence && this.silentTicks >= Math.floor(TICKS * this.allowance)) {
      this.silence = error;
      this.onChange();
    }
    this.pending.forEach((operation) => {
      if (this.ticks - operation.addedAt >= TICKS && (this.silence || operation.isRead)) operation.reject(error);
    });
  }
}
