import { toMs, type Duration } from '../support/clock.js';
import { CacheGuardError } from '../support/errors.js';
import { foldCase } from '../support/letter-case.js';
import { type OrText, invalidOption, is, numeric, parseOptions, rules, type Rules } from '../support/rules.js';
import { fingerprint, fitsInBitmap, type Fingerprint } from './bloom-store.js';

/** An id in a Bloom filter. Ids compare as text, in any letter case, so `7` and `'7'` are one. */
export type BloomId = string | number | bigint;

/** How a filter is sized and filled. */
export type BloomFilterOptions = OrText<ParsedOptions>;

interface ParsedOptions {
  /** How many ids to size it for at first; a rebuild that finds more grows it. */
  capacity: number;
  /** The share of missing ids that get through. By default 0.001. */
  errorRate?: number;
  /** Yields every id that exists. */
  source: () => Iterable<BloomId> | AsyncIterable<BloomId> | Promise<Iterable<BloomId> | AsyncIterable<BloomId>>;
  /** By default `'1h'`. */
  rebuildEvery?: Duration;
  /** How many refused ids a second are loaded anyway. By default 5, or 0 if PostgreSQL feeds the filter. */
  probeRate?: number;
}

/** Knows which ids certainly do not exist. */
export interface BloomFilter {
  /** Makes the ids pass from now on. `propagated: false` means that Redis was away and the addition is queued. */
  add(ids: BloomId | readonly BloomId[]): Promise<{ propagated: boolean }>;
  /** `false` only for an id that was never in the source and never added. */
  mightContain(id: BloomId): Promise<boolean>;
  /** Reads the source again: drops deleted ids, takes in new ones and grows the filter. */
  rebuild(): Promise<void>;
}

/** A filter's options, checked and with their defaults. */
export interface BloomSettings {
  readonly name: string;
  readonly capacity: number;
  /** The bitmap's error rate. It is a share of `errorRate`, since an id gets through if any of its spellings does. */
  readonly errorRatePerSpelling: number;
  readonly source: BloomFilterOptions['source'];
  readonly rebuildEveryMs: number;
  readonly probeRate: number | undefined;
}

/** How many spellings of one id a filter is asked for. */
const MOST_SPELLINGS = 3;

const BLOOM_RULES: Rules = rules({
  capacity: is.integerFrom(1),
  errorRate: numeric('a number from 1e-12 to 0.5', is.numberBetween(1e-12, 0.5).accepts),
  source: is.function,
  rebuildEvery: is.positiveDuration,
  probeRate: is.numberBetween(0, 1_000_000),
});

/** Checks a filter's options. */
export function bloomSettings(name: string, options: BloomFilterOptions): BloomSettings {
  if (!is.text.accepts(name)) throw invalidOption('createBloomFilter', 'name', name, `it must be ${is.text.expected}`);
  const where = `the Bloom filter "${name}"`;
  const parsed = parseOptions<ParsedOptions>(options, BLOOM_RULES, where);
  const { capacity, source, errorRate = 0.001, rebuildEvery = '1h', probeRate } = parsed;
  for (const required of ['capacity', 'source'] as const) {
    if (parsed[required] === undefined) throw invalidOption(where, required, undefined, 'it is required');
  }
  const errorRatePerSpelling = errorRate / MOST_SPELLINGS;
  if (!fitsInBitmap(capacity, errorRatePerSpelling)) {
    throw invalidOption(where, 'capacity', capacity, 'at this errorRate the filter would be larger than 256 MiB');
  }
  return { name, capacity, errorRatePerSpelling, source, rebuildEveryMs: toMs(rebuildEvery), probeRate };
}

/** Whether the value can be an id. */
export function isBloomId(id: unknown): id is BloomId {
  return typeof id === 'string' || typeof id === 'number' || typeof id === 'bigint';
}

/** What a filter holds of an id: its lower case, and its own spelling, which is all that releases up to 0.2.0 ask for. */
export function printsToAdd(id: unknown, filter: string): Fingerprint[] {
  const text = textOf(id, filter);
  const folded = foldCase(text);
  return folded === text ? [fingerprint(text)] : [fingerprint(text), fingerprint(folded)];
}

/** What a filter is asked for. Releases up to 0.2.0 add an id only as it is written, which may be in upper case. */
export function printsToAsk(id: unknown, filter: string): Fingerprint[] {
  const text = textOf(id, filter);
  const [prints, upper] = [printsToAdd(text, filter), text.toUpperCase()];
  return upper === text ? prints : [...prints, fingerprint(upper)];
}

/** An object is refused: as text, every one of them would be the same id. */
function textOf(id: unknown, filter: string): string {
  if (isBloomId(id)) return String(id);
  throw new CacheGuardError(
    'INVALID_USAGE',
    `The Bloom filter "${filter}" got an id of type ${id === null ? 'null' : typeof id}. Ids are strings, numbers or ` +
      'bigints; in a policy, set bloom.id.',
  );
}
