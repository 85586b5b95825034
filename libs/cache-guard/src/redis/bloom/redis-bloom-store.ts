import type { BloomBitmap, Fingerprint } from '../../bloom/bloom-bitmap.js';
import type { BloomBuild, BloomStore } from '../../bloom/bloom-store.js';
import { Batcher, type Tick } from '../../support/batcher.js';
import { ADD, ASK, BEGIN, bloomHeader, BUILD_MS, CONTINUE, END } from './bloom-scripts.js';
import { attempt, type ConnectionManager } from '../connection/connection-manager.js';
import type { Script } from '../connection/script.js';
import type { Connection } from '../connection/connection.js';
import { chunks, sendInChunks } from '../connection/slots.js';
import { newToken } from '../tokens.js';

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
  private trustedFrom = 0;

  constructor(
    private readonly connections: ConnectionManager,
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
    const isTrusted = this.connections.state !== 'away' && performance.now() >= this.trustedFrom;
    return isTrusted ? this.questions.addAll(prints) : Promise.resolve(prints.map(() => true));
  }

  add(prints: readonly Fingerprint[]): Promise<boolean> {
    return this.connections.send(
      (connection) =>
        Promise.all(chunks(prints, undefined).map(({ items }) => this.run(connection, ADD, items.flat()))),
      () => {
        if (this.mustDrop || this.queued.length + prints.length > MOST_QUEUED) this.distrust();
        else this.queued.push(...prints);
      },
    );
  }

  async begin(maxAgeMs: number): Promise<BloomBuild | 'fresh' | 'busy' | 'away'> {
    const token = newToken();
    const begun = await this.connections.use(async (connection) => {
      const reply = await this.run(connection, BEGIN, [token, maxAgeMs === Infinity ? -1 : maxAgeMs]);
      return typeof reply === 'number' ? this.build(connection, token, reply) : (reply as 'fresh' | 'busy' | 'away');
    });
    return begun ?? 'away';
  }

  /** Notes that the filter in Redis may lack ids that were added. */
  distrust(): void {
    this.mustDrop = true;
    this.queued = [];
  }

  /** Sends what Redis has missed. */
  async catchUp(connection: Connection, afterOutage: boolean): Promise<void> {
    if (afterOutage) this.trustedFrom = performance.now() + CATCH_UP_MS;
    if (this.mustDrop) await connection.watch(connection.client.unlink(this.keys), this.keys[0]!);
    this.mustDrop = false;
    await this.add(this.queued.splice(0));
  }

  private async ask(prints: Fingerprint[]): Promise<boolean[]> {
    const replies = await this.connections.use((connection) =>
      sendInChunks(prints, undefined, (some) => this.run(connection, ASK, some.flat()) as Promise<number[]>),
    );
    return prints.map((_, index) => replies?.[index] !== 0);
  }

  private build(connection: Connection, token: string, previousCount: number): BloomBuild {
    const step = async (script: Script, ...bytes: Buffer[]): Promise<boolean> =>
      (await attempt(connection, () => this.run(connection, script, [token, ...bytes]))) === 1;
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

  private run(connection: Connection, script: Script, args: (string | number | Buffer)[]): Promise<unknown> {
    return connection.run(script, { keys: this.keys, args });
  }
}
