import { NONE } from '../core/model/dependencies.js';
import { expiresAtOf, freshUntilOf } from '../core/model/entry.js';
import { variantParts } from '../core/model/variant-info.js';
import type { Outbox } from './bus/outbox.js';
import { causeOf } from './connection/errors.js';
import { nameOf, scanShard, type Router, type Shard } from './connection/router.js';
import { batchScript, forReads } from './connection/script.js';
import {
  decodeEntry,
  decodeUnchecked,
  entryIdOf,
  HEADER_END,
  inPartition,
  type DecodedEntry,
} from './entries/entry-format.js';
import type { EntryValidator } from './entries/entry-validator.js';
import { needsGeneration, type KeyRole } from './keyspace.js';
import type { Namespace } from './namespace.js';

/** How much of an entry is asked for at first, the most for one slice of entries, and by how much the first grows. */
const HEADER_BYTES = { first: 512, slice: 128 * 1024, growth: 8 };
/** A string with no header's end this far in is no entry. */
const LONGEST_HEADER_BYTES = 16 * 2 ** 20;

const PEEK = forReads(
  batchScript(
    'Peek',
    ['key', 'generationKey'],
    ['last'],
    `
  local start = try('GETRANGE', key, 0, last) or ''
  local ending = string.find(start, ${JSON.stringify(HEADER_END)}, 1, true)
  local header = ending and string.sub(start, 1, ending) or ''
  return { header, try('STRLEN', key) or 0, try('GET', generationKey) or '' }`,
  ),
);

/**
 * What a read would make of an entry. It serves the first two. `deleted` is a variant whose key was written or deleted,
 * `invalidated` goes by a tag or by a key that it was built from, and `unchecked` needs a shard that gave no answer.
 */
export type State = 'fresh' | 'stale' | 'expired' | 'deleted' | 'invalidated' | 'cleared' | 'unreadable' | 'unchecked';

/** Where an entry is. `name` is its key in Redis. */
interface Place {
  readonly name: string;
  readonly key: string;
  readonly variant: string;
}

/** An entry without its value, and its key's generation record at the same moment. */
interface Header extends Place {
  /** `undefined` if Redis gave no answer, and `''` if what it holds has no header. */
  readonly text: string | undefined;
  readonly bytes: number;
  readonly record: string | null;
}

/** One entry in Redis, valid or not. */
export interface Finding extends Header {
  readonly state: State;
  /** Its decoded header, with no value. `undefined` if that could not be read. */
  readonly entry: DecodedEntry | undefined;
}

/** What part of a scan has found. */
export interface Page {
  /** Whether it is the first page of a step of the scan. Such a page comes also where nothing was found. */
  readonly isStep: boolean;
  readonly entries: readonly Finding[];
  /** Leases and filters. */
  readonly others: readonly KeyRole[];
}

/** Part of Redis could not be read, so what was found is not all. */
export class Incomplete extends Error {}

/**
 * Goes through what a namespace holds in Redis, for the service and the command. It judges entries by the checks that
 * a read makes, but takes no lease and writes nothing. Each scan throws {@link Incomplete} at its end if it skipped some.
 */
export class Browser {
  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly validator: EntryValidator,
    private readonly outbox: Pick<Outbox, 'unsent'>,
  ) {}

  /** Entries, leases and filters. */
  all(): AsyncGenerator<Page> {
    return this.pages(scan(this.router.shards, this.namespace.keys.pattern), () => true);
  }

  /** The entries and leases of the keys that begin with `prefix`. */
  from(prefix: string): AsyncGenerator<Page> {
    const steps = scan(this.router.shards, this.namespace.keys.entriesFrom(prefix));
    return this.pages(steps, (key) => key.startsWith(prefix));
  }

  /**
   * The entries and leases of one key. Redis has no list of its variants, so this scans the key's shard. No variant is
   * live without the key's generation record, so where only `live` entries are wanted, that may spare the scan.
   */
  async *of(key: string, wanted: 'all' | 'live'): AsyncGenerator<Page> {
    const { keys } = this.namespace;
    const [name, , generation] = keys.entryKeys({ key, variant: '' });
    const records = await this.router.use(generation, (connection) => connection.read<number>('exists', [generation]));
    const shard = this.router.shardOf(generation);
    if (!shard || (shard.ready && records === undefined))
      throw new Incomplete("The key's slot is moving or not served");
    const steps = wanted === 'live' && records === 0 ? [[name]] : scan([shard], keys.entriesOf(key));
    yield* this.pages(steps, (found) => found === key);
  }

  /** The tags and keys by which an entry is invalid. Each is checked as if the entry had no other. */
  async causesOf(entry: DecodedEntry): Promise<{ tags: string[]; keys: string[] }> {
    type Trial = { name: string; stored: DecodedEntry | undefined };
    const bare = { ...entry, tags: NONE, builtFrom: NONE, generations: NONE };
    const tags = entry.tags.map((name): Trial => ({ name, stored: { ...bare, tags: [name] } }));
    const keys = entry.builtFrom.map((name, at): Trial => {
      return { name, stored: { ...bare, builtFrom: [name], generations: [entry.generations[at]!] } };
    });
    const version = await this.validator.fetchVersion(true);
    if (version) await this.validator.dropInvalidated([...tags, ...keys], version, this.outbox.unsent);
    const failed = (trials: Trial[]): string[] => trials.flatMap(({ name, stored }) => (stored ? [] : name));
    return { tags: failed(tags), keys: failed(keys) };
  }

  /** The value's text; `undefined` if the entry has been replaced since it was found. */
  async valueOf({ name, text }: Finding): Promise<string | undefined> {
    const [raw] =
      (await this.router.use(name, (connection) => connection.read<(string | null)[]>('mget', [name]))) ?? [];
    return raw && entryIdOf(raw) === entryIdOf(text ?? null) ? decodeUnchecked(raw, 0)?.text : undefined;
  }

  private async *pages(
    steps: AsyncIterable<string[]> | string[][],
    isWanted: (key: string) => boolean,
  ): AsyncGenerator<Page> {
    let unchecked = 0;
    for await (const names of steps) {
      const places: Place[] = [];
      const others: KeyRole[] = [];
      for (const name of names) {
        const role = this.namespace.keys.roleOf(name);
        if (!role || (role.kind !== 'filter' && !isWanted(role.key))) continue;
        if (role.kind === 'entry') places.push({ name, key: role.key, variant: role.variant });
        else others.push(role);
      }
      yield { isStep: true, entries: [], others };
      for await (const headers of this.headersAt(places)) {
        const entries = await this.judge(headers);
        unchecked += entries.filter(({ state }) => state === 'unchecked').length;
        yield { isStep: false, entries, others: [] };
      }
    }
    if (unchecked > 0) throw new Incomplete(`A shard is away or a slot is moving, which left ${unchecked} unchecked`);
  }

  /**
   * Reads the headers of one shard's entries, a slice at a time, and leaves out those that have gone. Most are short.
   * The few with many tags are asked for again, in longer pieces and smaller slices.
   */
  private async *headersAt(places: readonly Place[], length = HEADER_BYTES.first): AsyncGenerator<Header[]> {
    const { keys } = this.namespace;
    const longer: Place[] = [];
    const count = Math.ceil(HEADER_BYTES.slice / length);
    for (let from = 0; from < places.length; from += count) {
      const slice = places.slice(from, from + count);
      const items = slice.map(({ name, key }) => ({ keys: [name, keys.generation(key)], fields: `${length - 1}` }));
      const replies = await this.router.use(slice[0]!.name, (connection) => connection.runBatch(PEEK, items));
      yield slice.flatMap((place, at) => {
        const [text, bytes = 0, record] = (replies?.[at] ?? []) as [string?, number?, string?];
        const isCutShort = text === '' && bytes > length && length < LONGEST_HEADER_BYTES;
        if (isCutShort) longer.push(place);
        if (isCutShort || (text === '' && bytes === 0)) return [];
        return { name: place.name, key: place.key, variant: place.variant, text, bytes, record: record || null };
      });
    }
    if (longer.length > 0) yield* this.headersAt(longer, length * HEADER_BYTES.growth);
  }

  private async judge(headers: readonly Header[]): Promise<Finding[]> {
    const { unsent } = this.outbox;
    // After the entries, so that none is newer than the head.
    const version = await this.validator.fetchVersion(true);
    const now = this.namespace.clock.now();
    const rows = headers.map((header) => {
      const { name, key, variant, text, record } = header;
      const isReadable = version && text && !unsent.some((set) => set.touchesKey(key));
      const entry = isReadable ? decodeEntry(text, version.epoch, needsGeneration(name) ? record : '', now) : undefined;
      const { partition } = variantParts(variant);
      const valid = entry && partition !== undefined ? inPartition(entry, partition, now) : entry;
      return { header, valid, stored: valid };
    });
    const unchecked = new Set(version ? await this.validator.dropInvalidated(rows, version, unsent) : rows);
    return rows.map((row) => {
      const { name, key, variant, text, bytes, record } = row.header;
      const refused = text && !row.valid ? decodeUnchecked(text, now) : undefined;
      let state: State;
      if (text === undefined || unchecked.has(row)) state = 'unchecked';
      else if (row.valid) state = row.stored ? stateByAge(row.stored) : 'invalidated';
      else if (refused) state = refused.epoch === version?.epoch ? 'deleted' : 'cleared';
      else state = 'unreadable';
      return { name, key, variant, text, bytes, record, state, entry: row.valid ?? refused };
    });
  }
}

/**
 * The names that match, one step's at a time. A name may come twice. It goes on past a shard that fails, and then
 * throws {@link Incomplete} at the end.
 */
export async function* scan(shards: readonly Shard[], pattern: string): AsyncGenerator<string[]> {
  const failures: string[] = [];
  for (const shard of shards) {
    try {
      yield* scanShard(shard, pattern);
    } catch (error) {
      failures.push(`${shard.address ? `The shard ${nameOf(shard.address)}` : 'Redis'} is away (${causeOf(error)})`);
    }
  }
  if (failures.length > 0) throw new Incomplete(failures.join('. '));
}

/** Whether a read would be answered with it. */
export function isLive({ state }: Finding): boolean {
  return state === 'fresh' || state === 'stale';
}

/** How much longer an entry is fresh, and how much longer it is served. Each is negative once it has passed. */
export function timesLeft(entry: DecodedEntry): { freshForMs: number; expiresInMs: number } {
  const { ageMs, freshMs, lifeMs, expiredMsAgo = -Infinity } = entry;
  const freshForMs = freshUntilOf(-ageMs, freshMs, -expiredMsAgo);
  return { freshForMs, expiresInMs: expiresAtOf(-ageMs, freshMs, lifeMs, freshForMs) };
}

function stateByAge(entry: DecodedEntry): State {
  const { freshForMs, expiresInMs } = timesLeft(entry);
  return freshForMs > 0 ? 'fresh' : expiresInMs > 0 ? 'stale' : 'expired';
}
