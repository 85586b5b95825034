import { NestFactory } from '@nestjs/core';
import { redisOption } from '../../build/test/support/redis-address.js';
import { until } from '../../build/test/support/until.js';
import { Cacheable, CacheGuardModule, CacheGuardService } from '../../dist/esm/index.js';
import { decorate, moduleOf, QUIET } from './nest.mjs';
import { usualTags } from './peers.mjs';

/** The module with its defaults, but for the bounds of L1 where the scenario sets them. */
export function guardModule({ address, maxEntries, maxBytes }) {
  const redis = address && redisOption(address);
  return CacheGuardModule.forRoot({ namespace: 'bench', redis, memory: { maxEntries, maxBytes } });
}

/** Resolves to the app's cache once Redis is connected. */
export async function connectedCache(app) {
  const cache = app.get(CacheGuardService);
  await until(() => cache.stats().redis !== 'away');
  return cache;
}

function policyOf({ memory, frozen, tagged, tagsOf = usualTags }) {
  const policy = {
    ...(!memory && { memory: false }),
    ...(frozen && { frozen }),
    ...(tagged && { tags: (product) => tagsOf(product.sku) }),
  };
  return Object.keys(policy).length > 0 ? policy : undefined;
}

export async function open(settings, source) {
  const policy = policyOf(settings);
  class Products {
    find(key) {
      return source.load(key);
    }
    search(query) {
      return source.load(query.sku);
    }
  }
  for (const method of ['find', 'search']) decorate(Products, method, [Cacheable(policy)]);
  const root = moduleOf({ imports: [guardModule(settings)], providers: [Products] });
  const app = await NestFactory.createApplicationContext(root, QUIET);
  const [cache, products] = [await connectedCache(app), app.get(Products)];

  let connectionChanges = 0;
  cache.events.subscribe(({ type }) => type === 'connection' && connectionChanges++);

  const reads = {
    service: (key) => cache.getOrLoad(key, () => source.load(key), policy),
    decorator: (key) => products.find(key),
    inline: (key) => cache.getOrLoad(key, () => source.load(key), { ttl: '10m', tags: ['products', key] }),
  };
  const batchPolicy = { ...policy, key: (key) => key };
  const loadMap = async (keys) => new Map((await source.loadMany(keys)).map((value) => [value.sku, value]));
  const bloom = (id) => ({ ...policy, bloom: { name: 'products', id, absent: () => null } });
  return {
    read: reads[settings.through ?? 'service'],
    search: (query) => products.search(query),
    readMany: (keys) => cache.getOrLoadMany(keys, loadMap, batchPolicy),
    write: (key, value) => cache.set(key, value, policy),
    remove: (key) => cache.delete(key),
    invalidateTag: (key) => cache.invalidateTags(`tag:${key}`),
    createFilter: (keys) => cache.createBloomFilter('products', { capacity: keys.length, source: () => keys }),
    readFiltered: (key) => cache.getOrLoad(key, () => source.load(key), bloom(key)),
    // With Redis away, a load would skip its lease and look cheaper than it is.
    lostRedis() {
      const lost = connectionChanges > 0 || cache.stats().redis === 'away';
      connectionChanges = 0;
      return lost;
    },
    entriesInL1: () => cache.stats().memory.entries,
    holdLoad: settings.loading ? () => holdLoad(cache) : undefined,
  };
}

/** Resolves once a loader that never ends is running. */
function holdLoad(cache) {
  return new Promise((started) => cache.getOrLoad('held', () => new Promise(() => started()), { timeout: '1h' }));
}
