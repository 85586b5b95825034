import assert from 'node:assert/strict';
import { once } from 'node:events';
import { get } from 'node:http';
import { ClassSerializerInterceptor, Controller, Get, Param, UseInterceptors } from '@nestjs/common';
import { NestFactory, Reflector } from '@nestjs/core';
import { decorate, moduleOf, QUIET } from './nest.mjs';
import { TTL_MS } from './peers.mjs';

// Each is imported on demand, so that a process loads only the cache that it measures.
const CACHES = {
  nothing: () => ({ imports: [], decorators: [] }),

  async Cacheable(settings) {
    const { Cacheable } = await import('../../dist/esm/index.js');
    const { guardModule, connectedCache, watchConnection } = await import('./ours.mjs');
    const decorators = [Cacheable({ scope: settings.scope, edge: settings.edge })];
    return { imports: [guardModule(settings)], decorators, ready: connectedCache, watchConnection };
  },

  async CacheGuardInterceptor(settings) {
    const { CacheGuardInterceptor } = await import('../../dist/esm/index.js');
    return { ...(await CACHES.Cacheable(settings)), decorators: [UseInterceptors(CacheGuardInterceptor)] };
  },

  async CacheInterceptor(settings) {
    const { CacheInterceptor, CacheModule } = await import('@nestjs/cache-manager');
    class PerUserInterceptor extends CacheInterceptor {
      trackBy(context) {
        return `${super.trackBy(context)} ${context.switchToHttp().getRequest().headers.authorization}`;
      }
    }
    const interceptor = settings.scope === 'private' ? PerUserInterceptor : CacheInterceptor;
    // Its hits are fastest with no Redis. A cold load is stored in both tiers, as ours is.
    const stores = settings.cold ? (await import('./cache-manager.mjs')).storesOf(settings) : undefined;
    return { imports: [CacheModule.register({ ttl: TTL_MS, stores })], decorators: [UseInterceptors(interceptor)] };
  },
};

const ADAPTERS = {
  Express: async () => new (await import('@nestjs/platform-express')).ExpressAdapter(),
  Fastify: async () => new (await import('@nestjs/platform-fastify')).FastifyAdapter(),
};

/** Serves /products/:key through the cache, and /plain/:key without it. */
export async function open(settings, source) {
  const { imports, decorators, ready, watchConnection } = await CACHES[settings.cachedBy](settings);
  class Shop {
    products(key) {
      return source.load(key);
    }
    plain(key) {
      return source.load(key);
    }
  }
  for (const [route, caching] of Object.entries({ products: decorators, plain: [] })) {
    Param('key')(Shop.prototype, route, 0);
    decorate(Shop, route, [Get(`${route}/:key`), ...caching]);
  }
  Controller()(Shop);

  const root = moduleOf({ imports, controllers: [Shop] });
  const app = await NestFactory.create(root, await ADAPTERS[settings.platform](), QUIET);
  if (settings.intercepted) app.useGlobalInterceptors({ intercept: (_, next) => next.handle() });
  if (settings.serialized) app.useGlobalInterceptors(new ClassSerializerInterceptor(app.get(Reflector)));
  // The callers stay connected while other subjects have their turn.
  app.getHttpServer().keepAliveTimeout = TTL_MS;
  await app.listen(0, '127.0.0.1');
  const cache = await ready?.(app);
  const { port } = app.getHttpServer().address();
  return {
    port,
    read: (key) => request(port, `/products/${key}`),
    readUncached: (key) => request(port, `/plain/${key}`),
    lostRedis: watchConnection?.(cache),
    entriesInL1: () => cache.stats().memory.entries,
  };
}

/** For weighing. Timed requests come from another process. */
async function request(port, path) {
  const [response] = await once(get({ host: '127.0.0.1', port, path }), 'response');
  assert.equal(response.statusCode, 200);
  await once(response.resume(), 'end');
}
