import type { Content } from '../core/entry.js';
import type { Basis, StoredEntry } from '../core/shared-tier.js';
import { is } from '../support/rules.js';
import { TOKEN_LENGTH } from './tokens.js';

// An entry is "1", its id, its epoch, the time of an `expire` (or zeros), a JSON array of its terms, a line break and
// its value. The scripts read and write the first three fields in place, so those have fixed widths.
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
const THROWN = 1;
const NO_MEMORY = 2;
/** JSON has no Infinity. */
const FOREVER = -1;

/** What fences an entry. */
export interface Fence extends Basis {
  readonly entryId: string;
  /** Its key's generation record when its load began; `''` for an entry that is no variant. */
  readonly generation: string;
}

/** An entry that has passed every check but that of its tags. */
export interface DecodedEntry extends StoredEntry {
  readonly stamp: number;
}

/** A time on Redis's clock, at the width of the `expiredAt` field. */
export function formatTime(ms: number): string {
  return String(Math.floor(ms)).padStart(TIME_LENGTH, '0');
}

/** The text to store. `now` is on Redis's clock. */
export function encodeEntry(content: Content, { entryId, epoch, stamp, generation }: Fence, now: number): string {
  const { freshMs, lifeMs, loadMs, thrown, memory, tags, notes } = content;
  const terms = [
    Math.round(now),
    freshMs === Infinity ? FOREVER : freshMs,
    lifeMs === Infinity ? FOREVER : lifeMs,
    Math.round(loadMs),
    (thrown ? THROWN : 0) | (memory ? 0 : NO_MEMORY),
    generation,
    tags.length > 0 ? stamp : 0,
    tags,
    ...(notes === undefined ? [] : [notes]),
  ];
  return `${VERSION}${entryId}${epoch}${NOT_EXPIRED}${JSON.stringify(terms)}\n${content.snapshot.text}`;
}

/** The id of whatever is stored, valid or not; `''` if it has none. The claim script finds the same. */
export function entryIdOf(raw: string | null): string {
  return raw !== null && HAS_ID.test(raw) ? raw.slice(OFFSETS.id, OFFSETS.epoch) : '';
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
  if (generation === null || !raw.startsWith(VERSION) || !raw.startsWith(epoch, OFFSETS.epoch)) return undefined;
  const lineEnd = raw.indexOf('\n', OFFSETS.terms);
  const terms = lineEnd < 0 ? undefined : parseTerms(raw.slice(OFFSETS.terms, lineEnd));
  if (!terms) return undefined;
  const [storedAt, freshMs, lifeMs, loadMs, flags, ownGeneration, stamp, tags, notes] = terms;

  let expiredAt = raw.startsWith(NOT_EXPIRED, OFFSETS.expiredAt) ? '' : raw.slice(OFFSETS.expiredAt, OFFSETS.terms);
  if (generation !== ownGeneration) {
    // `expire` keeps the record's token and writes its time behind it; a delete removes the record.
    const token = generation.slice(0, TOKEN_LENGTH);
    if (generation.length <= TOKEN_LENGTH || !ownGeneration.startsWith(token)) return undefined;
    expiredAt = generation.slice(TOKEN_LENGTH, TOKEN_LENGTH + TIME_LENGTH);
  }
  const expiredMsAgo = expiredAt === '' ? undefined : Math.max(0, now - Number(expiredAt));
  if (Number.isNaN(expiredMsAgo)) return undefined;
  return {
    text: raw.slice(lineEnd + 1),
    ageMs: Math.max(0, now - storedAt),
    expiredMsAgo,
    freshMs: freshMs === FOREVER ? Infinity : freshMs,
    lifeMs: lifeMs === FOREVER ? Infinity : lifeMs,
    loadMs,
    thrown: (flags & THROWN) !== 0,
    memory: (flags & NO_MEMORY) === 0,
    stamp,
    tags,
    notes,
  };
}

type StoredTerms = [number, number, number, number, number, string, number, string[], unknown?];

function parseTerms(json: string): StoredTerms | undefined {
  let terms: unknown;
  try {
    terms = JSON.parse(json);
  } catch {
    return undefined;
  }
  if (!Array.isArray(terms) || typeof terms[5] !== 'string' || !is.texts.accepts(terms[7])) return undefined;
  for (let index = 0; index <= 6; index++) if (index !== 5 && !Number.isFinite(terms[index])) return undefined;
  return terms as StoredTerms;
}
