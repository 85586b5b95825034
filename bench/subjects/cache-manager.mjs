import { createKeyv } from '@keyv/redis';
import { createCache } from 'cache-manager';
import { Keyv } from 'keyv';
import { TTL_MS } from './peers.mjs';

/** Like its default store, which cannot be had beside another: an unbounded Map with no serialisation. */
function memoryStore() {
  return Object.assign(new Keyv({ useKeyPrefix: false }), { serialize: undefined, deserialize: undefined });
}

/** Memory over Redis, or Redis alone. Without Redis, it is left to make its default store. */
export function storesOf({ address, memory, defaults, nonBlocking }) {
  if (!address) return undefined;
  // The two set-ups can meet on one Redis.
  const redis = createKeyv(address, { namespace: nonBlocking ? 'non-blocking' : 'cache-manager' });
  return memory ? [defaults ? new Keyv() : memoryStore(), redis] : [redis];
}

export function open(settings, source) {
  const cache = createCache({ ttl: TTL_MS, stores: storesOf(settings), nonBlocking: settings.nonBlocking });
  return {
    read: (key) => cache.wrap(key, () => source.load(key)),
    search: (query) => cache.wrap(JSON.stringify(query), () => source.load(query.sku)),
    readMany: (keys) => cache.mget(keys),
    write: (key, value) => cache.set(key, value),
    removeMany: (keys) => cache.mdel(keys),
    remove: (key) => cache.del(key),
  };
}
