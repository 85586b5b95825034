import type { BloomBitmap, Fingerprint } from '../../bloom/bloom-bitmap.js';
import type { BloomBuild, BloomStore } from '../../bloom/bloom-store.js';
import { Batcher, type Tick } from '../../support/batcher.js';
import type { Availability } from '../availability.js';
import { chunks, sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import { continues } from '../connection/probe.js';
import type { Router } from '../connection/router.js';
import type { Argument, Script } from '../connection/script.js';
import type { Pulse } from '../pulse.js';
import { newToken } from '../keyspace.js';
import { ADD, ASK, BEGIN, bloomHeader, BUILD_MS, CONTINUE, END } from './bloom-scripts.js';

const MOST_QUEUED = 10_000;
const UPLOAD_BYTES = 1 << 20;
/** After an outage, other instances have this long to send the additions that they queued. */
const CATCH_UP_MS = 3000;

/** One filter in Redis. Whenever it may lack an id, it answers "maybe". */
export class RedisBloomStore implements BloomStore {
  private readonly questions: Batcher<Fingerprint, boolean>;
  private queued: Fingerprint[] = [];
  /** Additions were lost, so the filter in Redis must go; the next check then rebuilds it. */
  private mustDrop = false;
  private isCatchingUp = false;
  /** The connection to its shard when it last looked; `null` if there was none then, nor ever before. */
  private last: Connection | null | undefined;
  private trustedFrom = 0;
  private builtAt = -Infinity;

  constructor(
    private readonly router: Router,
    private readonly availability: Availability,
    private readonly pulse: Pulse,
    private readonly keys: string[],
    tick: Tick,
  ) {
    this.questions = new Batcher(tick, 'reads', (prints) => this.ask(prints));
  }

  /** How many additions wait for Redis. */
  get outboxSize(): number {
    return this.mustDrop ? 1 : this.queued.length;
  }

  mightContain(prints: readonly Fingerprint[]): Promise<boolean[]> {
    this.pulse.use();
    const mayAsk = this.availability.state !== 'away' && this.isTrusted;
    return mayAsk ? this.questions.addAll(prints) : Promise.resolve(prints.map(() => true));
  }

  async add(prints: readonly Fingerprint[]): Promise<boolean> {
    this.pulse.use();
    if (this.availability.state === 'starting') await this.availability.start();
    const isSent = await this.send(prints);
    if (!isSent && (this.mustDrop || this.queued.length + prints.length > MOST_QUEUED)) this.distrust();
    else if (!isSent) this.queued.push(...prints);
    return isSent;
  }

  async drop(): Promise<boolean> {
    this.pulse.use();
    this.builtAt = -Infinity;
    const unlink = (connection: Connection): Promise<unknown> => connection.send('unlink', this.keys);
    const isSent = (await this.availability.use(() => this.router.use(this.keys[0]!, unlink))) !== undefined;
    if (!isSent) this.distrust();
    return isSent;
  }

  async begin(maxAgeMs: number): Promise<BloomBuild | 'fresh' | 'busy' | 'away'> {
    // Nobody asks an idle instance's filter, so whether it has gone missing can wait.
    if (this.pulse.isIdle && performance.now() - this.builtAt < maxAgeMs) return 'fresh';
    const token = newToken();
    const begin = async (connection: Connection): ReturnType<BloomStore['begin']> => {
      // A filter from a snapshot lacks the later additions, and no instance may be left that saw the restart.
      const notBefore = connection.history?.isFromSnapshot ? connection.history.startedAt : 0;
      const args = [token, maxAgeMs === Infinity ? -1 : maxAgeMs, notBefore];
      const [word, number] = (await this.run(connection, BEGIN, args)) as [
        'fresh' | 'busy' | 'away' | 'granted',
        number,
      ];
      if (word === 'fresh') this.builtAt = performance.now() - number;
      return word === 'granted' ? this.build(connection, token, number) : word;
    };
    return (await this.availability.use(() => this.router.use(this.keys[0]!, begin))) ?? 'away';
  }

  /** Looks whether its shard has had an outage, and sends what that has missed. A pause is no outage. */
  async catchUp(): Promise<void> {
    const connection = this.router.shardOf(this.keys[0]!)?.connection;
    if (connection && connection !== this.last && this.last !== undefined) {
      this.trustedFrom = performance.now() + CATCH_UP_MS;
      if (this.last && !continues(this.last.history, connection.history)) this.distrust();
    }
    this.last = connection ?? this.last ?? null;
    if (!connection || connection.trouble || this.outboxSize === 0 || this.isCatchingUp) return;

    this.isCatchingUp = true;
    const { queued, mustDrop } = this;
    const count = queued.length;
    const isSent = mustDrop
      ? await connection.send('unlink', this.keys).then(
          () => true,
          () => false,
        )
      : await this.send(queued.slice());
    if (isSent && queued === this.queued) {
      queued.splice(0, count);
      this.mustDrop = false;
    }
    this.isCatchingUp = false;
  }

  private get isTrusted(): boolean {
    return this.outboxSize === 0 && performance.now() >= Math.max(this.trustedFrom, this.router.downAt + CATCH_UP_MS);
  }

  private distrust(): void {
    this.mustDrop = true;
    this.queued = [];
  }

  private async send(prints: readonly Fingerprint[]): Promise<boolean> {
    const add = (connection: Connection): Promise<unknown> =>
      Promise.all(chunks(prints).map(({ items }) => this.run(connection, ADD, items.flat())));
    const { connection, ready } = this.router.shardOf(this.keys[0]!) ?? {};
    // A paused Redis then has them before any instance asks it again.
    if (connection && !ready) add(connection).catch(() => undefined);
    return (await this.router.use(this.keys[0]!, add)) !== undefined;
  }

  private async ask(prints: Fingerprint[]): Promise<boolean[]> {
    const ask = async (connection: Connection): Promise<number[]> =>
      this.isTrusted ? sendInChunks(prints, (some) => this.run(connection, ASK, some.flat()) as Promise<number[]>) : [];
    const replies = await this.availability.use(() => this.router.use(this.keys[0]!, ask));
    return prints.map((_, index) => replies?.[index] !== 0);
  }

  private build(connection: Connection, token: string, previousCount: number): BloomBuild {
    const step = async (script: Script, ...bytes: Buffer[]): Promise<boolean> =>
      (await this.run(connection, script, [token, ...bytes]).catch(() => 0)) === 1;
    const renewal = setInterval(() => void step(CONTINUE), BUILD_MS / 6).unref();
    return {
      previousCount,
      finish: async (bitmap: BloomBitmap) => {
        let sent = await step(CONTINUE, bloomHeader(bitmap));
        for (let at = 0; sent && at < bitmap.bytes.length; at += UPLOAD_BYTES) {
          sent = await step(CONTINUE, bitmap.bytes.subarray(at, at + UPLOAD_BYTES));
        }
        return sent && step(END);
      },
      end: () => {
        clearInterval(renewal);
        void step(END);
      },
    };
  }

  private run(connection: Connection, script: Script, args: Argument[]): Promise<unknown> {
    return connection.run(script, { keys: this.keys, args });
  }
}
