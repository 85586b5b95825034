import { createKeyv } from '@keyv/redis';
import { createCache } from 'cache-manager';
import { Keyv } from 'keyv';
import { TTL_MS } from './peers.mjs';

/** Like its default store, which cannot be had beside another: an unbounded Map with no serialisation. */
function memoryStore() {
  return Object.assign(new Keyv({ useKeyPrefix: false }), { serialize: undefined, deserialize: undefined });
}

export function open({ address, memory }, source) {
  const stores = address && [...(memory ? [memoryStore()] : []), createKeyv(address, { namespace: 'cache-manager' })];
  const cache = createCache({ ttl: TTL_MS, stores });
  return {
    read: (key) => cache.wrap(key, () => source.load(key)),
    search: (query) => cache.wrap(JSON.stringify(query), () => source.load(query.sku)),
    readMany: (keys) => cache.mget(keys),
    remove: (key) => cache.del(key),
  };
}
