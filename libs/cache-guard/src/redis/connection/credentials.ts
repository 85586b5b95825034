import { setMaxListeners } from 'node:events';
import type { Clock, Timer } from '../../support/clock.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { RedisCredentials } from '../options.js';
import type { Connection } from './connection.js';
import { causeOf, SetupError } from './errors.js';

/** Token providers hand out the same token until about five minutes before it expires. */
const RENEW_MS = 120_000;
const ANSWER_MS = 10_000;
/** Connecting opens several connections one after another, so an answer that took this long is used for all. */
const SLOW_MS = 200;
const REUSE_MS = 1000;

/** Asks the app's `credentials` function: for each connection, and again every few minutes for those that are open. */
export class CredentialSource {
  /** Gives the open connections new credentials. */
  logInAgain: ((credentials: RedisCredentials) => Promise<unknown>) | undefined;
  private readonly closing = new AbortController();
  private timer: Timer | undefined;
  private slowAnswer: { given: RedisCredentials | undefined; until: number } | undefined;

  constructor(
    private readonly provide: () => RedisCredentials | Promise<RedisCredentials>,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {
    // Each shard of a Cluster may be asking at once.
    setMaxListeners(0, this.closing.signal);
  }

  /** Without a `username`, the one in the `redis` option stands. */
  async ask(): Promise<RedisCredentials> {
    if (!this.closing.signal.aborted) this.timer ??= this.clock.after(RENEW_MS, () => void this.renew());
    const given = await this.answer().catch((error: unknown) => {
      throw new SetupError(`"credentials" failed: ${messageOf(error)}`);
    });
    const { username, password } = (given ?? {}) as Partial<RedisCredentials>;
    if (typeof password === 'string' && username === undefined) return { password };
    if (typeof password === 'string' && typeof username === 'string') return { username, password };
    throw new SetupError('"credentials" must resolve to { username?, password }, both strings');
  }

  close(): void {
    this.closing.abort();
    this.timer?.cancel();
  }

  /** A failure leaves the connections as they are. */
  private async renew(): Promise<void> {
    this.timer = undefined;
    try {
      await this.logInAgain?.(await this.ask());
    } catch (error) {
      if (!this.closing.signal.aborted) this.log.warn(`The login to Redis was not renewed: ${causeOf(error)}`);
    }
  }

  private async answer(): Promise<RedisCredentials | undefined> {
    const askedAt = performance.now();
    if (this.slowAnswer && askedAt < this.slowAnswer.until) return this.slowAnswer.given;
    const { signal } = this.closing;
    let giveUp!: () => void;
    const late = new Promise<never>((_, reject) => (giveUp = () => reject(new Error(`no answer in ${ANSWER_MS} ms`))));
    const timer = setTimeout(giveUp, ANSWER_MS);
    signal.addEventListener('abort', giveUp);
    try {
      const given = await Promise.race([this.provide(), late]);
      const now = performance.now();
      this.slowAnswer = now - askedAt > SLOW_MS ? { given, until: now + REUSE_MS } : undefined;
      return given;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
    }
  }
}

/** Logs in again on an open connection. */
export function authenticate(connection: Connection, credentials: RedisCredentials): Promise<unknown> {
  const { client } = connection;
  const { username = client.options.username, password } = credentials;
  return connection.opening(username ? client.auth(username, password) : client.auth(password));
}
