import { createKeyv } from '@keyv/redis';
import { createCache } from 'cache-manager';
import { Keyv } from 'keyv';
import { TTL_MS } from './peers.mjs';

/** Its own default store is an unbounded Map, which is also its fastest. */
function memoryStore() {
  return Object.assign(new Keyv({ useKeyPrefix: false }), { serialize: undefined, deserialize: undefined });
}

export function open({ address, memory }, source) {
  const stores = [memory && memoryStore(), address && createKeyv(address, { namespace: 'cache-manager' })];
  const cache = createCache({ ttl: TTL_MS, stores: stores.filter(Boolean) });
  return {
    read: (key) => cache.wrap(key, () => source.load(key)),
    search: (query) => cache.wrap(JSON.stringify(query), () => source.load(query.sku)),
    readMany: (keys) => cache.mget(keys),
    remove: (key) => cache.del(key),
  };
}
