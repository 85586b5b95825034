import { createKeyv } from '@keyv/redis';
import { createCache } from 'cache-manager';
import { Keyv } from 'keyv';
import { TTL_MS } from './peers.mjs';

/** Its default store, an unbounded Map with no serialisation, but with no key prefix, which is faster. */
function memoryStore() {
  return Object.assign(new Keyv({ useKeyPrefix: false }), { serialize: undefined, deserialize: undefined });
}

/** Memory alone, memory over Redis, or Redis alone. */
export function storesOf({ address, memory, defaults, nonBlocking }) {
  if (!address) return defaults ? undefined : [memoryStore()];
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
