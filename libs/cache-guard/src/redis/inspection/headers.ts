import type { Router } from '../connection/router.js';
import { batchScript, forReads } from '../connection/script.js';
import { HEADER_END } from '../entries/entry-format.js';
import type { Keyspace } from '../keyspace.js';

const FIRST_BYTES = 512;
/** The most that is asked for at once, unless one header is longer. */
const SLICE_BYTES = 128 * 1024;
const GROWTH = 8;
/** A string with no header's end this far in is no entry. */
const LONGEST_BYTES = 16 * 2 ** 20;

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

type Reply = [header: string, bytes: number, record: string];

/** Where an entry is. `name` is its key in Redis. */
export interface Place {
  readonly name: string;
  readonly key: string;
  readonly variant: string;
}

/** An entry without its value, and its key's generation record at the same moment. */
export interface Header {
  readonly place: Place;
  /** `undefined` if Redis gave no answer, and `''` if what it holds has no header. */
  readonly text: string | undefined;
  readonly bytes: number;
  readonly record: string | null;
}

/**
 * Reads the headers of entries, a slice at a time, and leaves out those that have gone. Most are short. The few with
 * many tags are asked for again, in longer pieces and smaller slices.
 */
export async function* readHeaders(router: Router, keys: Keyspace, places: readonly Place[]): AsyncGenerator<Header[]> {
  for (let length = FIRST_BYTES, pending = places; pending.length > 0; length *= GROWTH) {
    const longer: Place[] = [];
    const count = Math.ceil(SLICE_BYTES / length);
    for (let from = 0; from < pending.length; from += count) {
      const slice = pending.slice(from, from + count);
      const replies = await peek(router, keys, slice, length);
      yield slice.flatMap((place, at) => {
        const [text, bytes = 0, record] = replies[at] ?? [];
        const isCutShort = text === '' && bytes > length && length < LONGEST_BYTES;
        if (isCutShort) longer.push(place);
        if (isCutShort || (text === '' && bytes === 0)) return [];
        return { place, text, bytes, record: record || null };
      });
    }
    pending = longer;
  }
}

/** The places are from one step of a scan, and so on one shard. */
async function peek(
  router: Router,
  keys: Keyspace,
  places: readonly Place[],
  length: number,
): Promise<(Reply | undefined)[]> {
  const items = places.map(({ name, key }) => ({ keys: [name, keys.generation(key)], fields: `${length - 1}` }));
  const replies = await router.use(places[0]!.name, (connection) => connection.runBatch(PEEK, items));
  return (replies ?? []) as (Reply | undefined)[];
}
