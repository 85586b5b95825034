import { createKeyv as createRedisStore } from '@keyv/redis';
import { Cacheable, createKeyv as createMemoryStore } from 'cacheable';
import { TTL_MS, usualTags } from './peers.mjs';

async function busProvider(uri) {
  const { RedisMessageProvider } = await import('@qified/redis');
  const provider = new RedisMessageProvider({ uri });
  // Its clients have no listener of their own, so a lost connection would end the process.
  for (const client of [provider.pub, provider.sub]) client.on('error', () => undefined);
  return provider;
}

export async function open(settings, source) {
  const { address, memory, maxEntries, tagged, tagsOf = usualTags, defaults, work } = settings;
  const [primary, secondary] = [
    memory && createMemoryStore(defaults ? {} : { useClone: false, lruSize: maxEntries }),
    address && createRedisStore(address, { namespace: 'cacheable' }),
  ].filter(Boolean);
  // Its bus adds a message to each load, so it is on only where stale reads count. Without it, an old value in memory
  // passes the check of its tags again once another instance has loaded the key.
  const sync = (defaults || work === 'mixed') && { qified: await busProvider(address) };
  const cache = new Cacheable({ primary, secondary, sync, ttl: TTL_MS, tags: tagged });
  return {
    read: tagged
      ? (key) => cache.getOrSet(key, () => source.load(key), { tags: tagsOf(key) })
      : (key) => cache.getOrSet(key, () => source.load(key)),
    readMany: (keys) => cache.getMany(keys),
    write: (key, value) => cache.set(key, value),
    remove: (key) => cache.delete(key),
    invalidateTag: (key) => cache.tags.invalidateTag(`tag:${key}`),
  };
}
