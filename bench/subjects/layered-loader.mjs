import { createNotificationPair, Loader, RedisCache } from 'layered-loader';
import { connect, TTL_MS } from './peers.mjs';

async function bus(settings) {
  const { publisher, consumer } = createNotificationPair({
    channel: 'layered-loader',
    publisherRedis: await connect(settings),
    consumerRedis: await connect({ address: settings.address }),
  });
  return { notificationPublisher: publisher, notificationConsumer: consumer };
}

export async function open(settings, source) {
  const { address, memory, maxEntries, work, defaults } = settings;
  // First-in, first-out gives its fastest hit, and LRU its best hit ratio.
  const cacheType = work === 'replay' ? 'lru-map' : 'fifo-map';
  const redisOptions = { json: true, prefix: 'layered-loader', ttlInMsecs: TTL_MS };
  const loader = new Loader({
    inMemoryCache: memory && { ...(!defaults && { cacheType, maxItems: maxEntries }), ttlInMsecs: TTL_MS },
    asyncCache: address && new RedisCache(await connect(settings), redisOptions),
    ...(address && memory && (await bus(settings))),
    dataSourceGetOneFn: (key) => source.load(key),
    dataSourceGetManyFn: source.loadMany,
    cacheKeyFromValueResolver: (value) => value.sku,
  });
  await loader.init();
  return {
    // Its README's short cut for a hit from memory, which saves a promise.
    read: memory ? (key) => loader.getInMemoryOnly(key) || loader.getAsyncOnly(key) : (key) => loader.get(key),
    readMany: (keys) => loader.getMany(keys),
    write: (key, value) => loader.forceSetValue(key, value),
    removeMany: (keys) => loader.invalidateCacheForMany(keys),
    remove: (key) => loader.invalidateCacheFor(key),
  };
}
