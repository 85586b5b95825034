import { AsyncLocalStorage } from 'node:async_hooks';
import { NestFactory } from '@nestjs/core';
import { redisOption } from '../../build/test/support/redis-address.js';
import { until } from '../../build/test/support/until.js';
import { Cacheable, CacheGuardModule, CacheGuardService } from '../../dist/esm/index.js';
import { decorate, moduleOf, QUIET } from './nest.mjs';
import { usualTags } from './peers.mjs';

/** The module with its defaults, but for the bounds of L1 where the scenario sets them. */
export function guardModule({ address, namespace = 'bench', maxEntries, maxBytes }) {
  const redis = address && redisOption(address);
  return CacheGuardModule.forRoot({ namespace, redis, memory: { maxEntries, maxBytes } });
}

/** Resolves to the app's cache once Redis is connected. */
export async function connectedCache(app) {
  const cache = app.get(CacheGuardService);
  await until(() => cache.stats().redis !== 'away');
  return cache;
}

/** The result says whether Redis was lost since it was last asked. Loads would then skip their leases, and look cheap. */
export function watchConnection(cache) {
  let changes = 0;
  cache.events.subscribe(({ type }) => type === 'connection' && changes++);
  return () => {
    const lost = changes > 0 || cache.stats().redis === 'away';
    changes = 0;
    return lost;
  };
}

function policyOf({ memory, frozen, tagged, tagsOf = usualTags }) {
  const policy = {
    ...(!memory && { memory: false }),
    ...(frozen && { frozen }),
    ...(tagged && { tags: (product) => tagsOf(product.sku) }),
  };
  return Object.keys(policy).length > 0 ? policy : undefined;
}

/** The async context that the scenario keeps its user in, if any. */
async function contextOf({ context }) {
  if (context === 'storage') {
    const storage = new AsyncLocalStorage();
    return { run: (store, work) => storage.run(store, work), user: () => storage.getStore().user };
  }
  if (context !== 'nestjs-cls') return undefined;
  const { ClsModule, ClsServiceManager } = await import('nestjs-cls');
  const cls = ClsServiceManager.getClsService();
  return {
    imports: [ClsModule.forRoot()],
    run: (store, work) => cls.runWith(store, work),
    user: () => cls.get('user'),
  };
}

export async function open(settings, source) {
  const policy = policyOf(settings);
  const context = await contextOf(settings);
  class Products {
    find(key) {
      return source.load(key);
    }
    findFor(key) {
      if (settings.readsUser) context.user();
      return source.load(key);
    }
    search(query) {
      return source.load(query.sku);
    }
  }
  for (const method of ['find', 'findFor', 'search']) decorate(Products, method, [Cacheable(policy)]);
  const root = moduleOf({ imports: [guardModule(settings), ...(context?.imports ?? [])], providers: [Products] });
  const app = await NestFactory.createApplicationContext(root, QUIET);
  const [cache, products] = [await connectedCache(app), app.get(Products)];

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
    variesByUser: settings.readsUser,
    readAs: (user, key) => context.run({ user, requestId: key }, () => products.findFor(key)),
    search: (query) => products.search(query),
    readMany: (keys) => cache.getOrLoadMany(keys, loadMap, batchPolicy),
    write: (key, value) => cache.set(key, value, policy),
    remove: (key) => cache.delete(key),
    invalidateTag: (key) => cache.invalidateTags(`tag:${key}`),
    createFilter: (keys) =>
      cache.createBloomFilter('products', { capacity: keys.length, probeRate: 0, source: () => keys }),
    readFiltered: (key) => cache.getOrLoad(key, () => source.load(key), bloom(key)),
    lostRedis: watchConnection(cache),
    entriesInL1: () => cache.stats().memory.entries,
    close: () => app.close(),
    holdLoad: settings.loading ? () => holdLoad(cache) : undefined,
  };
}

/** Resolves once a loader that never ends is running. */
function holdLoad(cache) {
  return new Promise((started) => cache.getOrLoad('held', () => new Promise(() => started()), { timeout: '1h' }));
}
