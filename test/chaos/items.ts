// An item is whatever has a cache key: a row or a page.
import { PAGES } from './pages.js';
import { batchOfRows, kindOfRow, type Kind } from './rows.js';

/** How an item is cached. */
export const kindOf = (item: number): Kind => PAGES.get(item)?.kind ?? kindOfRow(item);

/** An item's cache key. */
export const keyOf = (item: number): string => `${PAGES.has(item) ? 'page' : 'row'}:${item}`;

/** Items that are cached like this one, for a batch. The first is the item itself. */
export const batchOf = (item: number): number[] => PAGES.get(item)?.batch ?? batchOfRows(item);

/** The rows that an item shows, in order. A page of pages may show one twice. */
export const rowsOf = (item: number): number[] => PAGES.get(item)?.parts.flatMap(rowsOf) ?? [item];

/** The rows whose change may invalidate an item. A cache cannot tell which page of a batch a read was made for. */
export const dependenciesOf = (item: number): number[] => PAGES.get(item)?.batch.flatMap(rowsOf) ?? [item];

/** An item, as a violation names it. */
export function nameOf(item: number): string {
  const page = PAGES.get(item);
  return page ? `${page.kind} page ${item} (depth ${page.depth}, by ${page.method})` : `${kindOf(item)} row ${item}`;
}
