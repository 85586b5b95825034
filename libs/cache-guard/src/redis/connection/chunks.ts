/** Redis serves nobody else during a command, so no command gets more items, or many more bytes, than this. */
const MOST_ITEMS = 1000;
const MOST_BYTES = 1 << 20;
const MOST_IN_FLIGHT = 5000;

/** Splits items into commands, keeping their order. With `groupOf`, a command holds the items of one group. */
export function chunks<T>(items: readonly T[], groupOf?: (item: T) => string): (readonly T[])[] {
  if (fitsOne(items, groupOf)) return [items];
  return indexChunks(items, groupOf).map((indexes) => indexes.map((index) => items[index]!));
}

/** Sends the items as {@link chunks}, all at once, and puts the replies back in the items' order. */
export function sendInChunks<T, Reply>(
  items: readonly T[],
  send: (items: readonly T[]) => Promise<Reply[]>,
  groupOf?: (item: T) => string,
  bytesOf?: (item: T) => number,
): Promise<Reply[]> {
  if (fitsOne(items, groupOf, bytesOf)) return send(items);
  const replies = new Array<Reply>(items.length);
  const sendPart = async (indexes: number[]): Promise<void> => {
    const own = await send(indexes.map((index) => items[index]!));
    indexes.forEach((index, at) => (replies[index] = own[at]!));
  };
  return Promise.all(indexChunks(items, groupOf, bytesOf).map(sendPart)).then(() => replies);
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

function fitsOne<T>(items: readonly T[], groupOf?: (item: T) => string, bytesOf?: (item: T) => number): boolean {
  if (items.length <= 1 || items.length > MOST_ITEMS || groupOf) return items.length === 1;
  return !bytesOf || items.reduce((bytes, item) => bytes + bytesOf(item), 0) <= MOST_BYTES;
}

function indexChunks<T>(items: readonly T[], groupOf?: (item: T) => string, bytesOf?: (item: T) => number): number[][] {
  const all: number[][] = [];
  const open = new Map<string | undefined, { indexes: number[]; bytes: number }>();
  items.forEach((item, index) => {
    const group = groupOf?.(item);
    let chunk = open.get(group);
    if (!chunk || chunk.indexes.length >= MOST_ITEMS || chunk.bytes >= MOST_BYTES) {
      open.set(group, (chunk = { indexes: [], bytes: 0 }));
      all.push(chunk.indexes);
    }
    chunk.indexes.push(index);
    chunk.bytes += bytesOf?.(item) ?? 0;
  });
  return all;
}
