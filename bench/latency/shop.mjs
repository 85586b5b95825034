import { setTimeout as sleep } from 'node:timers/promises';
import { VALUES } from '../harness/values.mjs';
import { keyOf } from '../harness/workloads.mjs';

/** The size of the shop. */
export const [PRODUCTS, PAGES] = [2000, 500];
const [PRODUCTS_A_PAGE, QUERY_MS] = [5, 2];

/** The key of the page numbered `n`. */
export const pageOf = (n) => `page:${n}`;

/** Each page's products. The most read pages show the most read products, and some products are on two pages. */
const CONTENTS = new Map(
  Array.from({ length: PAGES }, (_, page) => [
    pageOf(page),
    Array.from({ length: PRODUCTS_A_PAGE }, (_, place) => keyOf((page + place * PAGES + (place >> 2)) % PRODUCTS)),
  ]),
);
const PAGES_WITH = new Map(Array.from({ length: PRODUCTS }, (_, n) => [keyOf(n), []]));
for (const [page, products] of CONTENTS) for (const product of products) PAGES_WITH.get(product).push(page);

/** The database behind all instances. It knows which of a product's versions have been invalidated, and since when. */
export class Database {
  queries = 0;
  #versions = new Map();
  #outdatedAt = new Map();

  /** A query sees the data as it was when it began. */
  async query(key) {
    this.queries++;
    const version = this.#versions.get(key) ?? 0;
    await sleep(QUERY_MS);
    return version;
  }

  /** Changes a product. Its old version counts as stale once `invalidate` has resolved. */
  async update(key, invalidate) {
    const version = this.#versions.get(key) ?? 0;
    this.#versions.set(key, version + 1);
    await invalidate();
    this.#outdatedAt.set(`${key}@${version}`, performance.now());
  }

  /** For how long an answer had been stale when its read began, or 0. */
  staleMs(answer, startedAt) {
    const ages = (answer.items ?? [answer]).map(
      ({ sku, version }) => startedAt - (this.#outdatedAt.get(`${sku}@${version}`) ?? Infinity),
    );
    return Math.max(0, ...ages);
  }
}

/**
 * Opens one instance of the shop. A page's loader reads its products through the cache. With `nests`, the cache finds
 * out what a page depends on. Otherwise the app tags the page with its products, or without tags deletes the pages itself.
 */
export async function openShop(open, settings, database) {
  const productsIn = (key) => (CONTENTS.has(key) ? (settings.nests ? [] : CONTENTS.get(key)) : [key]);
  const tagsOf = (key) => productsIn(key).map((product) => `tag:${product}`);
  async function load(key) {
    if (!CONTENTS.has(key)) return { ...VALUES.small(key), version: await database.query(key) };
    const [, ...items] = await Promise.all([database.query(key), ...CONTENTS.get(key).map((each) => cache.read(each))]);
    return { sku: key, items };
  }
  const cache = await open({ ...settings, tagged: true, tagsOf }, { load });
  const invalidate = cache.invalidateTag ?? ((key) => cache.removeMany([key, ...PAGES_WITH.get(key)]));
  return { ...cache, write: (key) => database.update(key, () => invalidate(key)) };
}
