import { CACHE_MANAGER, CacheInterceptor, CacheModule } from '@nestjs/cache-manager';
import { Controller, Get, Param, UseInterceptors } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { tap } from 'rxjs';
import { storesOf } from './cache-manager.mjs';
import { decorate, moduleOf, QUIET } from './nest.mjs';
import { TTL_MS } from './peers.mjs';

/** A route behind Nest's interceptor, with memory over Redis. A read gives the value as an outer interceptor sees it. */
export async function open(settings, source) {
  class Shop {
    find(key) {
      return source.load(key);
    }
  }
  Param('key')(Shop.prototype, 'find', 0);
  decorate(Shop, 'find', [Get(':key'), UseInterceptors(CacheInterceptor)]);
  Controller()(Shop);
  const imports = [CacheModule.register({ ttl: TTL_MS, stores: storesOf(settings) })];
  const app = await NestFactory.create(moduleOf({ imports, controllers: [Shop] }), new FastifyAdapter(), QUIET);
  const values = new WeakMap();
  app.useGlobalInterceptors({
    intercept: (context, next) =>
      next.handle().pipe(tap((value) => values.set(context.switchToHttp().getResponse().raw, value))),
  });
  await app.init();
  return {
    async read(key) {
      const response = await app.inject(`/${key}`);
      if (response.statusCode !== 200) throw new Error(`Status ${response.statusCode}`);
      return values.get(response.raw.res);
    },
    remove: (key) => app.get(CACHE_MANAGER).del(`/${key}`),
  };
}
