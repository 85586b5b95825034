import type { BloomBitmap, Fingerprint, BloomBuild, BuildRefusal } from '../bloom/bloom-store.js';
import { Batcher, type Tick } from '../support/batcher.js';
import { chunks, sendInChunks } from './connection/chunks.js';
import type { Connection } from './connection/connection.js';
import { continues } from './connection/probe.js';
import { forReads, script, type Argument, type Script } from './connection/script.js';
import { newToken, TOKEN_LENGTH } from './keyspace.js';
import type { QueuingFilter, Supervisor } from './supervisor.js';

const MOST_QUEUED = 10_000;
const UPLOAD_BYTES = 1 << 20;
/** After an outage, other instances have this long to send the additions that they queued. */
const CATCH_UP_MS = 3000;

/** How long a build outlives its last renewal. */
const BUILD_MS = 3000;

// A filter is one string: a header and then its bits. The header is its ready mark, so an evicted filter can never be
// mistaken for an empty one. It holds "1", the bits, the probes, the ids found by the build, and the time of the swap.
const HEADER_BYTES = 48;
const TIME_OFFSET = 27;

/** The header of a bitmap that is about to be uploaded; the swap fills in the time. */
function bloomHeader({ bits, probes, count }: BloomBitmap): Buffer {
  const digits = (value: number, width: number): string => String(value).padStart(width, '0');
  return Buffer.from(
    `1 ${digits(bits, 10)} ${digits(probes, 2)} ${digits(count, 10)} ${digits(0, 13)}`.padEnd(HEADER_BYTES),
  );
}

// Every script gets the filter, its build and its upload as keys. A build is its holder's token, followed by the
// fingerprints added since it began: if it is evicted they go with it, and the swap is refused.
const HELPERS = `
local filter, build, upload = KEYS[1], KEYS[2], KEYS[3]
local function shapeOf(key)
  local header = try('GETRANGE', key, 0, ${HEADER_BYTES - 1}) or ''
  local bits, probes, count, builtAt = string.match(header, '^1 (%d+) (%d%d) (%d+) (%d+) +$')
  if not bits or tonumber(bits) == 0 or redis.call('STRLEN', key) ~= ${HEADER_BYTES} + bits / 8 then return nil end
  return { bits = tonumber(bits), probes = tonumber(probes), count = tonumber(count), builtAt = tonumber(builtAt) }
end
local function position(shape, first, second, probe)
  return whole(${HEADER_BYTES * 8} + math.fmod(first + probe * second + probe * probe * probe, shape.bits))
end
local function add(key, shape, first, second)
  for probe = 0, shape.probes - 1 do redis.call('SETBIT', key, position(shape, first, second, probe), 1) end
end
local function isBuilder(token) return try('GETRANGE', build, 0, ${TOKEN_LENGTH - 1}) == token end
`;

/** Replies, for each fingerprint, with 0 if it is certainly absent and otherwise with 1. */
const ASK = forReads(
  script(
    'BloomAsk',
    `${HELPERS}
local shape, replies = shapeOf(filter), {}
for i = 1, #ARGV / 2 do
  local first, second, found, probe = tonumber(ARGV[i * 2 - 1]), tonumber(ARGV[i * 2]), 1, 0
  while shape and found == 1 and probe < shape.probes do
    found = redis.call('GETBIT', filter, position(shape, first, second, probe))
    probe = probe + 1
  end
  replies[i] = found
end
return replies`,
  ),
);

/** Replies with the filter's bytes, the ids that its build found and the time of that; with nothing if it is unreadable. */
export const DESCRIBE: Script = script(
  'BloomDescribe',
  `${HELPERS}
local shape = shapeOf(filter)
return shape and { shape.bits / 8, shape.count, shape.builtAt } or {}`,
);

/** Adds fingerprints to the filter and to a build under way. */
const ADD = script(
  'BloomAdd',
  `${HELPERS}
force(filter)
local shape = shapeOf(filter)
if shape then
  for i = 1, #ARGV, 2 do add(filter, shape, tonumber(ARGV[i]), tonumber(ARGV[i + 1])) end
end
if redis.call('EXISTS', build) == 1 then try('APPEND', build, ' ' .. table.concat(ARGV, ' ')) end
return 1`,
);

/**
 * Arguments: a token, the age (-1: any) below which the filter will do, and a time: one from before that is dropped.
 * Replies with a word, and for "fresh" the filter's age, or for "granted" the last build's count.
 */
const BEGIN = script(
  'BloomBegin',
  `${HELPERS}
local shape, maxAge = shapeOf(filter), tonumber(ARGV[2])
local age = shape and math.floor(math.abs(micros() / 1000 - shape.builtAt))
if shape and shape.builtAt < tonumber(ARGV[3]) then
  redis.call('UNLINK', filter)
  age = nil
end
if age and (maxAge < 0 or age < maxAge) then return { 'fresh', age } end
local left = redis.call('PTTL', build)
if left >= 0 and left <= ${BUILD_MS} then return { 'busy' } end
if not try('SET', build, ARGV[1], 'PX', ${BUILD_MS}) then return { 'away' } end
redis.call('UNLINK', upload)
return { 'granted', shape and shape.count or 0 }`,
);

/** Arguments: the token, and optionally bytes to append to the upload. Renews the build, and replies 1 if all went well. */
const CONTINUE = script(
  'BloomContinue',
  `${HELPERS}
if not isBuilder(ARGV[1]) or (ARGV[2] and not try('APPEND', upload, ARGV[2])) then return 0 end
redis.call('PEXPIRE', build, ${BUILD_MS})
redis.call('PEXPIRE', upload, ${BUILD_MS})
return 1`,
);

/** Ends the token's build. A complete upload gets the ids added meanwhile and becomes the filter; then it replies 1. */
const END = script(
  'BloomEnd',
  `${HELPERS}
if not isBuilder(ARGV[1]) then return 0 end
local shape, added = shapeOf(upload), redis.call('GET', build)
redis.call('DEL', build)
if not shape then return redis.call('UNLINK', upload) * 0 end
for first, second in string.gmatch(added, ' (%d+) (%d+)') do add(upload, shape, tonumber(first), tonumber(second)) end
redis.call('SETRANGE', upload, ${TIME_OFFSET}, whole(math.floor(micros() / 1000)))
redis.call('RENAME', upload, filter)
redis.call('PERSIST', filter)
return 1`,
);

/** One filter in Redis. Whenever it may lack an id, it answers "maybe". */
export class RedisBloomStore implements QueuingFilter {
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
    private readonly link: Supervisor,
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
    this.link.trust.isUsed = true;
    const mayAsk = this.link.state !== 'away' && this.isTrusted;
    return mayAsk ? this.questions.addAll(prints) : Promise.resolve(prints.map(() => true));
  }

  async add(prints: readonly Fingerprint[]): Promise<boolean> {
    this.link.trust.isUsed = true;
    if (this.link.state === 'starting') await this.link.start();
    const isSent = await this.send(prints);
    if (!isSent && (this.mustDrop || this.queued.length + prints.length > MOST_QUEUED)) this.distrust();
    else if (!isSent) this.queued.push(...prints);
    return isSent;
  }

  async drop(): Promise<boolean> {
    this.link.trust.isUsed = true;
    this.builtAt = -Infinity;
    const unlink = (connection: Connection): Promise<unknown> => connection.send('unlink', this.keys);
    const isSent = (await this.ifUp(unlink)) !== undefined;
    if (!isSent) this.distrust();
    return isSent;
  }

  async begin(maxAgeMs: number): Promise<BloomBuild | BuildRefusal> {
    // Nobody asks an idle instance's filter, so whether it has gone missing can wait.
    if (this.link.isIdle && performance.now() - this.builtAt < maxAgeMs) return 'fresh';
    const token = newToken();
    const begin = async (connection: Connection): Promise<BloomBuild | BuildRefusal> => {
      // A filter from a snapshot lacks the later additions, and no instance may be left that saw the restart.
      const notBefore = connection.history?.isFromSnapshot ? connection.history.startedAt : 0;
      const args = [token, maxAgeMs === Infinity ? -1 : maxAgeMs, notBefore];
      const [word, number] = (await this.run(connection, BEGIN, args)) as [BuildRefusal | 'granted', number];
      if (word === 'fresh') this.builtAt = performance.now() - number;
      return word === 'granted' ? this.build(connection, token, number) : word;
    };
    return (await this.ifUp(begin)) ?? 'away';
  }

  /** Looks whether its shard has had an outage, and sends what that has missed. A pause is no outage. */
  async catchUp(): Promise<void> {
    const connection = this.link.router.shardOf(this.keys[0]!)?.connection;
    if (connection && connection !== this.last && this.last !== undefined) {
      this.trustedFrom = performance.now() + CATCH_UP_MS;
      if (this.last && !continues(this.last.history, connection.history)) this.distrust();
    }
    this.last = connection ?? this.last ?? null;
    if (!connection || connection.trouble || this.outboxSize === 0 || this.isCatchingUp) return;

    this.isCatchingUp = true;
    const { queued, mustDrop } = this;
    const count = queued.length;
    const sending = mustDrop ? connection.send('unlink', this.keys).then(() => true) : this.send(queued.slice());
    const isSent = await sending.catch(() => false);
    if (isSent && queued === this.queued) {
      queued.splice(0, count);
      this.mustDrop = false;
    }
    this.isCatchingUp = false;
  }

  private get isTrusted(): boolean {
    return (
      this.outboxSize === 0 && performance.now() >= Math.max(this.trustedFrom, this.link.router.downAt + CATCH_UP_MS)
    );
  }

  private distrust(): void {
    this.mustDrop = true;
    this.queued = [];
  }

  private async send(prints: readonly Fingerprint[]): Promise<boolean> {
    const add = (connection: Connection): Promise<unknown> =>
      Promise.all(chunks(prints).map((items) => this.run(connection, ADD, items.flat())));
    const { connection, ready } = this.link.router.shardOf(this.keys[0]!) ?? {};
    // A paused Redis then has them before any instance asks it again.
    if (connection && !ready) add(connection).catch(() => undefined);
    return (await this.link.router.use(this.keys[0]!, add)) !== undefined;
  }

  private async ask(prints: Fingerprint[]): Promise<boolean[]> {
    const ask = async (connection: Connection): Promise<number[]> =>
      this.isTrusted ? sendInChunks(prints, (some) => this.run(connection, ASK, some.flat()) as Promise<number[]>) : [];
    const replies = await this.ifUp(ask);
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

  private ifUp<T>(work: (connection: Connection) => Promise<T>): Promise<T | undefined> {
    return this.link.ifUp(() => this.link.router.use(this.keys[0]!, work));
  }

  private run(connection: Connection, script: Script, args: Argument[]): Promise<unknown> {
    return connection.run(script, { keys: this.keys, args });
  }
}
