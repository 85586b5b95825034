import { BentoCache, bentostore } from 'bentocache';
import { memoryDriver } from 'bentocache/drivers/memory';
import { redisBusDriver, redisDriver } from 'bentocache/drivers/redis';
import { connect, TTL_MS, usualTags } from './peers.mjs';

/** A bentocache with the tiers that the settings ask for. A `namespace` keeps its keys and its bus apart from another's. */
export async function createStore(settings) {
  const { address, memory, maxEntries, copies, namespace = 'store' } = settings;
  const prefix = settings.namespace ?? 'bentocache';
  const store = bentostore();
  if (memory) store.useL1Layer(memoryDriver({ maxItems: maxEntries, serialize: copies }));
  if (address) store.useL2Layer(redisDriver({ connection: await connect(settings) }));
  if (address && memory) store.useBus(redisBusDriver({ connection: await connect(settings) }));
  const options = { default: namespace, stores: { [namespace]: store }, prefix, ttl: TTL_MS };
  return new BentoCache(options).use();
}

export async function open(settings, source) {
  const { tagged, tagsOf = usualTags } = settings;
  const cache = await createStore(settings);
  return {
    read: tagged
      ? (key) => cache.getOrSet({ key, factory: () => source.load(key), tags: tagsOf(key) })
      : (key) => cache.getOrSet({ key, factory: () => source.load(key) }),
    write: (key, value) => cache.set({ key, value }),
    remove: (key) => cache.delete({ key }),
    invalidateTag: (key) => cache.deleteByTag({ tags: [`tag:${key}`] }),
  };
}
