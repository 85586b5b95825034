import { constants as limits } from 'node:buffer';
import { brotliCompressSync, brotliDecompressSync, constants } from 'node:zlib';
import { NONE, type Code, type NamespaceVersion, type Proof } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import { partitionTag } from '../../core/model/partitions.js';
import { withFoldedTags } from '../../core/model/tags.js';
import type { StoredEntry } from '../../core/tiers/shared-tier.js';
import { is } from '../../support/rules.js';
import { TOKEN_LENGTH } from '../keyspace.js';

// An entry is "1", its id, its epoch and the time of an `expire` (or zeros); six numbers, each behind a space; where it
// has a generation, tags, notes, dependencies or code, those as a JSON array; a line break; and its value. The scripts read and write the
// first fields in place, so those have fixed widths.
const VERSION = '1';
const TIME_LENGTH = 13;

/** Where the fixed fields begin, counted from 0. */
export const OFFSETS = {
  id: 1,
  epoch: 1 + TOKEN_LENGTH,
  expiredAt: 1 + 2 * TOKEN_LENGTH,
  terms: 1 + 2 * TOKEN_LENGTH + TIME_LENGTH,
} as const;

/** The `expiredAt` field of an entry on which `expire` was never called. */
export const NOT_EXPIRED = '0'.repeat(TIME_LENGTH);

const HAS_ID = new RegExp(`^${VERSION}[\\w-]{${TOKEN_LENGTH}}`);
const NUMBERS_BEFORE_FLAGS = 4;
const THROWN = 1;
const NO_MEMORY = 2;
const FOREVER = 0;
const SPACE = 0x20;
const DIGIT_ZERO = 0x30;
const NO_EXTRAS: Extras = ['', []];

/** A life this long is stored as for ever. */
const LONGEST_LIFE_MS = 1e14;

/** Five years. Even an entry with no `ttl` gets an expiry, or Redis's `volatile` policies could not evict it. */
export const LONGEST_EXPIRY_MS = 5 * 365 * 24 * 3600 * 1000;

/** The digits of a stamp, which counts microseconds. */
export const STAMP_LENGTH = 16;

/** Keeps the room for a version that Redis writes into the entry. */
export const PLACEHOLDER_VERSION: NamespaceVersion = {
  epoch: '-'.repeat(TOKEN_LENGTH),
  stamp: 10 ** (STAMP_LENGTH - 1),
};

/** Release 0.1.0 reads only the first three, and 0.2.0 the first five. */
type Extras = [
  generation: string,
  tags: string[],
  notes?: unknown,
  builtFrom?: string[],
  generations?: string[],
  code?: string[],
];

/** What an entry is stored with, so that a reader can tell whether it has been invalidated. */
interface Seal {
  readonly entryId: string;
  readonly version: NamespaceVersion;
  /** Its key's generation record when its load began; `''` for an entry that is no variant. */
  readonly generation: string;
  /** The same for each key that it was built from. */
  readonly builtFrom: Proof['generations'] | undefined;
}

/** An entry that has passed every check but those of its tags and of the keys that it was built from. */
export class DecodedEntry implements StoredEntry {
  readonly thrown: boolean;
  memory: boolean;
  readonly tags: readonly string[];
  readonly notes: unknown;
  readonly builtFrom: readonly string[];
  readonly generations: readonly string[];
  code: Code | undefined;

  constructor(
    readonly text: string,
    readonly ageMs: number,
    readonly expiredMsAgo: number | undefined,
    readonly freshMs: number,
    readonly lifeMs: number,
    readonly loadMs: number,
    flags: number,
    readonly stamp: number,
    extras: Extras,
  ) {
    this.thrown = (flags & THROWN) !== 0;
    this.memory = (flags & NO_MEMORY) === 0;
    // Releases up to 0.2.0 store a tag only as it was written.
    this.tags = withFoldedTags(extras[1]);
    this.notes = extras[2] ?? undefined;
    this.builtFrom = extras[3] ?? NONE;
    this.generations = extras[4] ?? NONE;
    this.code = extras[5];
  }
}

/** A time on Redis's clock, at the width of the `expiredAt` field. */
export function formatTime(ms: number): string {
  return String(Math.floor(ms)).padStart(TIME_LENGTH, '0');
}

/** A time to keep a key, as the scripts take it. */
export function expiryOf(keepMs: number): number {
  return Math.min(LONGEST_EXPIRY_MS, Math.ceil(keepMs));
}

/** The text to store. `storedAt` is when its lifetimes began, on Redis's clock. */
export function encodeEntry(draft: Draft, seal: Seal, storedAt: number): string {
  const { freshMs, lifeMs, loadMs, thrown, memory, tags } = draft;
  const { epoch, stamp } = seal.version;
  const flags = (thrown ? THROWN : 0) | (memory ? 0 : NO_MEMORY);
  const start = `${VERSION}${seal.entryId}${epoch}${NOT_EXPIRED}`;
  const times = `${Math.floor(storedAt)} ${storedLife(freshMs)} ${storedLife(lifeMs)} ${Math.round(loadMs)}`;
  const header = `${start} ${times} ${flags} ${tags.length > 0 ? stamp : 0}${encodeExtras(draft, seal)}`;
  return `${header}${HEADER_END}${draft.compress ? compressed(draft.text) : draft.text}`;
}

/** Where the stamp of a tagged entry begins. It ends at the array that holds the tags. */
export function stampOffsetOf(text: string): number {
  return text.indexOf('[', OFFSETS.terms) - STAMP_LENGTH;
}

/** The id of whatever is stored, valid or not; `''` if it has none. The claim script finds the same. */
export function entryIdOf(raw: string | null): string {
  if (raw === null || !HAS_ID.test(raw)) return '';
  // In two halves, which V8 copies. A longer slice would keep the whole text alive for as long as the entry is in L1.
  const middle = OFFSETS.id + TOKEN_LENGTH / 2;
  return raw.slice(OFFSETS.id, middle) + raw.slice(middle, OFFSETS.epoch);
}

/**
 * The entry, unless it is unreadable or was invalidated by `clear` or by key. `generation` is the key's record now:
 * `''` for an entry that is no variant, `null` where there is none.
 */
export function decodeEntry(
  raw: string,
  epoch: string,
  generation: string | null,
  now: number,
): DecodedEntry | undefined {
  if (generation === null || raw[0] !== VERSION || !hasAt(raw, epoch, OFFSETS.epoch)) return undefined;
  const numbers = new Numbers(raw, OFFSETS.terms);
  const storedAt = numbers.next();
  const freshMs = numbers.next();
  const lifeMs = numbers.next();
  const loadMs = numbers.next();
  const flags = numbers.next();
  const stamp = numbers.next();
  const lineEnd = raw.indexOf('\n', numbers.at);
  if (!numbers.areValid || lineEnd < 0) return undefined;
  const extras = lineEnd === numbers.at ? NO_EXTRAS : parseExtras(raw.slice(numbers.at, lineEnd));
  if (!extras) return undefined;
  const ownGeneration = extras[0];

  let expiredAt = hasAt(raw, NOT_EXPIRED, OFFSETS.expiredAt) ? '' : raw.slice(OFFSETS.expiredAt, OFFSETS.terms);
  if (generation !== ownGeneration) {
    // `expire` keeps the record's token and writes its time behind it; a delete removes the record.
    const token = generation.slice(0, TOKEN_LENGTH);
    if (generation.length <= TOKEN_LENGTH || !ownGeneration.startsWith(token)) return undefined;
    expiredAt = generation.slice(TOKEN_LENGTH, TOKEN_LENGTH + TIME_LENGTH);
  }
  const expiredMsAgo = expiredAt === '' ? undefined : Math.max(0, now - Number(expiredAt));
  const text = expanded(raw.slice(lineEnd + 1));
  if (Number.isNaN(expiredMsAgo) || text === undefined) return undefined;
  const fresh = freshMs === FOREVER ? Infinity : freshMs;
  const life = lifeMs === FOREVER ? Infinity : lifeMs;
  return new DecodedEntry(text, Math.max(0, now - storedAt), expiredMsAgo, fresh, life, loadMs, flags, stamp, extras);
}

/** Whether its writer's policy has `memory: false`. */
export function isKeptFromL1(raw: string): boolean {
  const numbers = new Numbers(raw, OFFSETS.terms);
  for (let skipped = 0; skipped < NUMBERS_BEFORE_FLAGS; skipped++) numbers.next();
  return (numbers.next() & NO_MEMORY) !== 0;
}

/** Ends an entry's header. {@link decodeEntry} takes an entry that is cut off behind it, to tell of it without its value. */
export const HEADER_END = '\n';

/** The entry as it was stored, whatever has invalidated it since; `undefined` if it is unreadable. */
export function decodeUnchecked(raw: string, now: number): (DecodedEntry & { readonly epoch: string }) | undefined {
  const epoch = raw.slice(OFFSETS.epoch, OFFSETS.expiredAt);
  const header = raw.slice(0, raw.indexOf(HEADER_END));
  const extrasAt = header.indexOf('[');
  const extras = extrasAt < 0 ? NO_EXTRAS : parseExtras(header.slice(extrasAt));
  const entry = extras && decodeEntry(raw, epoch, extras[0], now);
  return entry && { ...entry, epoch };
}

/** Adds the partition's tag, which the first release did not store. If it stored no stamp either, its time stands in. */
export function inPartition(entry: DecodedEntry, partition: string, now: number): DecodedEntry {
  const tag = partitionTag(partition);
  if (entry.tags.includes(tag)) return entry;
  return { ...entry, tags: [...entry.tags, tag], stamp: entry.stamp || Math.floor(now - entry.ageMs) * 1000 };
}

function encodeExtras({ tags, notes, code }: Draft, { generation, builtFrom }: Seal): string {
  if (builtFrom || code) {
    const extras = [generation, tags, notes, [...(builtFrom?.keys() ?? NONE)], [...(builtFrom?.values() ?? NONE)]];
    return JSON.stringify(code ? [...extras, code] : extras);
  }
  if (notes !== undefined) return JSON.stringify([generation, tags, notes]);
  return generation === '' && tags.length === 0 ? '' : JSON.stringify([generation, tags]);
}

/** `startsWith` goes a character at a time, which was the largest cost of decoding an entry. */
function hasAt(text: string, part: string, at: number): boolean {
  return text.indexOf(part, at) === at;
}

function storedLife(ms: number): number {
  return ms > LONGEST_LIFE_MS ? FOREVER : Math.ceil(ms);
}

/** Reads whole numbers in place, each behind a space. On a Redis hit that is several times cheaper than JSON. */
class Numbers {
  areValid = true;

  constructor(
    private readonly text: string,
    public at: number,
  ) {}

  next(): number {
    const { text, at: start } = this;
    let at = start + 1;
    let value = 0;
    for (let digit; (digit = text.charCodeAt(at) - DIGIT_ZERO) >= 0 && digit <= 9; at++) value = value * 10 + digit;
    if (text.charCodeAt(start) !== SPACE || at === start + 1 || value > Number.MAX_SAFE_INTEGER) this.areValid = false;
    this.at = at;
    return value;
  }
}

function parseExtras(json: string): Extras | undefined {
  try {
    const extras = JSON.parse(json) as Extras;
    const [generation, tags, , builtFrom = NONE, generations = NONE, code = NONE] = extras;
    const hasLists = [tags, builtFrom, generations, code].every((list) => is.texts.accepts(list));
    return typeof generation === 'string' && hasLists && builtFrom.length === generations.length ? extras : undefined;
  } catch {
    return undefined;
  }
}

/** Starts a compressed value. No other value's text does, so the first release takes the entry for a miss. */
const MARK = '%';
const SHORTEST = 1024;
/** Higher levels hold the event loop several times as long, for a few per cent. */
const FAST = { params: { [constants.BROTLI_PARAM_QUALITY]: 2 } };

/** The text as Brotli in base64, where it is long enough for that to save room. */
function compressed(text: string): string {
  if (text.length < SHORTEST) return text;
  const packed = MARK + brotliCompressSync(text, FAST).toString('base64');
  return packed.length < Buffer.byteLength(text) ? packed : text;
}

/** The text of a stored value, compressed or not; `undefined` if it is damaged. */
function expanded(stored: string): string | undefined {
  if (stored[0] !== MARK) return stored;
  try {
    const packed = Buffer.from(stored.slice(1), 'base64');
    return brotliDecompressSync(packed, { maxOutputLength: limits.MAX_STRING_LENGTH }).toString();
  } catch {
    return undefined;
  }
}
