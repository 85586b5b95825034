import type { WatchedTable } from 'nestjs-cache-guard/postgres';
import { LISTS_TAG, PRODUCT_IDS, productTag } from './cache-names.js';

/** What a changed row makes stale, whether this API changed it or someone's SQL. No route needs to evict. */
export const WATCHED_TABLES: Record<string, WatchedTable> = {
  products: {
    columns: ['id'],
    tags: (row) => [productTag(row.id), LISTS_TAG],
    addTo: { bloom: PRODUCT_IDS, id: (row) => row.id },
  },
};
