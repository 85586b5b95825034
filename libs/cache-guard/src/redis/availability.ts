import type { Heartbeat } from './bus/heartbeat.js';
import type { Subscriber } from './bus/subscriber.js';
import type { Backoff } from './connection/connector.js';
import type { Router } from './connection/router.js';
import type { OutageLog } from './outage-log.js';

/**
 * Knows whether Redis is up: the head's shard answers, the subscriber listens, and a heartbeat has come back since.
 * Any other shard may be away meanwhile.
 */
export class Availability {
  state: 'starting' | 'up' | 'away' = 'starting';
  private isProven = false;
  private isProving = false;
  private beatError: unknown;
  private retry: NodeJS.Timeout | undefined;
  private started: Promise<void> | undefined;
  private endStart: (() => void) | undefined;
  private isClosed = false;

  constructor(
    private readonly router: Router,
    private readonly subscriber: Subscriber,
    private readonly heartbeat: Heartbeat,
    private readonly backoff: Backoff,
    private readonly log: OutageLog,
    /** Called after any change, with the new state if that has changed. */
    private readonly onChange: (state: 'up' | 'away' | undefined) => void,
  ) {}

  /** Whether a new connection has been tried since the last one ended, and has failed. */
  get isRefused(): boolean {
    return this.state === 'away' && (this.router.head?.hasFailed ?? true);
  }

  /** Resolves when Redis is up or known to be away. */
  start(): Promise<void> {
    return (this.started ??= new Promise((resolve) => {
      if (this.isClosed) return resolve();
      this.endStart = resolve;
      this.router.connect();
    }));
  }

  /** Runs `work` if Redis is up, and otherwise resolves to `undefined`. */
  use<T>(work: () => Promise<T>): Promise<T | undefined> {
    if (this.state === 'starting') return this.start().then(() => this.use(work));
    return this.state === 'up' ? work() : Promise.resolve(undefined);
  }

  /** Whether a heartbeat that is sent now comes back. */
  async check(): Promise<boolean> {
    return this.state === 'up' && this.heartbeat.beatAnew();
  }

  /** Connects whatever waits for its next attempt, now. */
  reconnect(): void {
    this.router.connect();
    this.subscriber.connect();
  }

  beatFailed(error: unknown): void {
    this.isProven = false;
    if (this.router.head?.ready && this.subscriber.ready && !this.isClosed) {
      // The connections are fine, so the Cluster is down or the head's slot is on the move.
      this.beatError = error ?? this.beatError;
      this.retry ??= setTimeout(() => ((this.retry = undefined), this.update()), this.backoff.delayMs());
    }
    this.update();
  }

  /** Works the state out anew. */
  update(): void {
    if (this.isClosed) return;
    const { router, subscriber } = this;
    subscriber.follow(router.head);
    if (!router.head?.ready || !subscriber.ready) this.isProven = false;
    else if (!this.isProven && !this.retry) void this.prove();

    const trouble = router.trouble ?? subscriber.trouble ?? this.beatError;
    const state = this.isProven ? 'up' : 'away';
    const isKnown = this.isProven ? router.shards.every((shard) => shard.ready ?? shard.trouble) : trouble;
    if (this.state === 'starting' && !isKnown) return;
    if (state === 'up')
      this.log.up(
        router.shards.find((shard) => shard.trouble),
        router.isWhole,
      );
    else this.log.away(trouble);
    const hasChanged = state !== this.state;
    this.state = state;
    this.endStart?.();
    this.onChange(hasChanged ? state : undefined);
  }

  close(): void {
    this.isClosed = true;
    this.state = 'away';
    clearTimeout(this.retry);
    this.subscriber.follow(undefined);
    this.router.close();
    this.endStart?.();
  }

  private async prove(): Promise<void> {
    if (this.isProving) return;
    this.isProving = true;
    this.backoff.resetIfStable();
    this.backoff.attempt();
    this.isProven = await this.heartbeat.beatAnew();
    if (this.isProven) this.beatError = undefined;
    this.isProving = false;
    this.update();
  }
}
