import { BentoCache, bentostore } from 'bentocache';
import { memoryDriver } from 'bentocache/drivers/memory';
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis';
import { connect, TTL_MS } from './peers.mjs';

export async function open(settings, source) {
  const { address, memory, maxEntries, copies, tagged } = settings;
  const store = bentostore();
  if (memory) store.useL1Layer(memoryDriver({ maxItems: maxEntries, serialize: copies }));
  if (address) store.useL2Layer(redisDriver({ connection: await connect(settings) }));
  if (address && memory) store.useBus(redisBusDriver({ connection: await connect(settings) }));
  const cache = new BentoCache({ default: 'store', stores: { store }, ttl: TTL_MS }).use();
  return {
    read: tagged
      ? (key) => cache.getOrSet({ key, factory: () => source.load(key), tags: ['products', `tag:${key}`] })
      : (key) => cache.getOrSet({ key, factory: () => source.load(key) }),
    remove: (key) => cache.delete({ key }),
    invalidateTag: (key) => cache.deleteByTag({ tags: [`tag:${key}`] }),
  };
}
