import { BentoCache, bentostore } from 'bentocache';
import { memoryDriver } from 'bentocache/drivers/memory';
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis';
import { connect, TTL_MS, usualTags } from './peers.mjs';

export async function open(settings, source) {
  const { address, memory, maxEntries, copies, tagged, tagsOf = usualTags } = settings;
  const store = bentostore();
  if (memory) store.useL1Layer(memoryDriver({ maxItems: maxEntries, serialize: copies }));
  if (address) store.useL2Layer(redisDriver({ connection: await connect(settings) }));
  if (address && memory) store.useBus(redisBusDriver({ connection: await connect(settings) }));
  const cache = new BentoCache({ default: 'store', stores: { store }, ttl: TTL_MS }).use();
  return {
    read: tagged
      ? (key) => cache.getOrSet({ key, factory: () => source.load(key), tags: tagsOf(key) })
      : (key) => cache.getOrSet({ key, factory: () => source.load(key) }),
    write: (key, value) => cache.set({ key, value }),
    remove: (key) => cache.delete({ key }),
    invalidateTag: (key) => cache.deleteByTag({ tags: [`tag:${key}`] }),
  };
}
