import { createKeyv as createRedisStore } from '@keyv/redis';
import { Cacheable, createKeyv as createMemoryStore } from 'cacheable';
import { TTL_MS } from './peers.mjs';

export function open({ address, memory, maxEntries, tagged }, source) {
  const [primary, secondary] = [
    memory && createMemoryStore({ useClone: false, lruSize: maxEntries }),
    address && createRedisStore(address, { namespace: 'cacheable' }),
  ].filter(Boolean);
  const cache = new Cacheable({ primary, secondary, ttl: TTL_MS, tags: tagged });
  return {
    read: tagged
      ? (key) => cache.getOrSet(key, () => source.load(key), { tags: ['products', `tag:${key}`] })
      : (key) => cache.getOrSet(key, () => source.load(key)),
    readMany: (keys) => cache.getMany(keys),
    remove: (key) => cache.delete(key),
    invalidateTag: (key) => cache.tags.invalidateTag(`tag:${key}`),
  };
}
