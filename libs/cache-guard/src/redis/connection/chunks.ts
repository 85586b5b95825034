/** Redis serves nobody else during a command, so no command gets more items, or many more bytes, than this. */
const MOST_ITEMS = 1000;
const MOST_BYTES = 1 << 20;
const MOST_IN_FLIGHT = 5000;

/** The items that go into one command, with their places among all. */
export interface Chunk<T> {
  readonly items: T[];
  readonly indexes: number[];
  bytes: number;
}

/** Splits items into commands, keeping their order. With `groupOf`, a command holds the items of one group. */
export function chunks<T>(
  items: readonly T[],
  groupOf?: (item: T) => string,
  bytesOf?: (item: T) => number,
): Chunk<T>[] {
  const all: Chunk<T>[] = [];
  const open = new Map<string | undefined, Chunk<T>>();
  items.forEach((item, index) => {
    const group = groupOf?.(item);
    let chunk = open.get(group);
    if (!chunk || chunk.items.length >= MOST_ITEMS || chunk.bytes >= MOST_BYTES) {
      chunk = { items: [], indexes: [], bytes: 0 };
      open.set(group, chunk);
      all.push(chunk);
    }
    chunk.items.push(item);
    chunk.indexes.push(index);
    chunk.bytes += bytesOf?.(item) ?? 0;
  });
  return all;
}

/** Sends the items as {@link chunks}, all at once, and puts the replies back in the items' order. */
export function sendInChunks<T, Reply>(
  items: readonly T[],
  send: (items: readonly T[]) => Promise<Reply[]>,
  groupOf?: (item: T) => string,
  bytesOf?: (item: T) => number,
): Promise<Reply[]> {
  const fitsOne = items.length === 1 || (items.length > 1 && items.length <= MOST_ITEMS && !groupOf && !bytesOf);
  return fitsOne ? send(items) : gather(chunks(items, groupOf, bytesOf), send);
}

/** Sends a large batch a slice at a time. All at once, its commands would take more memory than its items. */
export function sendInSlices<T, Reply>(
  items: readonly T[],
  send: (items: readonly T[]) => Promise<Reply[]>,
): Promise<Reply[]> {
  return items.length > MOST_IN_FLIGHT ? oneAfterAnother(items, send) : send(items);
}

async function oneAfterAnother<T, Reply>(
  items: readonly T[],
  send: (items: T[]) => Promise<Reply[]>,
): Promise<Reply[]> {
  const replies: Reply[] = [];
  for (let from = 0; from < items.length; from += MOST_IN_FLIGHT) {
    replies.push(...(await send(items.slice(from, from + MOST_IN_FLIGHT))));
  }
  return replies;
}

async function gather<T, Reply>(parts: Chunk<T>[], send: (items: T[]) => Promise<Reply[]>): Promise<Reply[]> {
  const replies: Reply[] = [];
  const answered = await Promise.all(parts.map(({ items }) => send(items)));
  parts.forEach(({ indexes }, part) => indexes.forEach((index, at) => (replies[index] = answered[part]![at]!)));
  return replies;
}
