import { createCache } from 'async-cache-dedupe';
import { connect, TTL_MS, usualTags } from './peers.mjs';

/** It has one tier: Redis where it is given one, else memory. */
export async function open(settings, source) {
  const { address, maxEntries, tagged, tagsOf = usualTags } = settings;
  const storage = !address
    ? { type: 'memory', options: { size: maxEntries, invalidation: tagged } }
    : { type: 'redis', options: { client: await connect(settings), invalidation: tagged && { referencesTTL: 3600 } } };
  const cache = createCache({ ttl: TTL_MS / 1000, storage });
  cache.define('product', tagged ? { references: (key) => tagsOf(key) } : {}, (key) => source.load(key));
  cache.define('search', (query) => source.load(query.sku));
  return {
    read: (key) => cache.product(key),
    search: (query) => cache.search(query),
    remove: (key) => cache.clear('product', key),
    invalidateTag: (key) => cache.invalidate('product', [`tag:${key}`]),
  };
}
