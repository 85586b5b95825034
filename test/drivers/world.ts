import { AsyncResource } from 'node:async_hooks';
import { Controller, Module, Param, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, CacheGuardService, CachePut } from 'nestjs-cache-guard';
import { redisOption, type RedisAddress } from '../support/redis-address.js';
import type { Handle, Stack, Style } from '../transactions/stack.js';
import { amountOf, update } from '../transactions/world.js';

/** A client with one way to run a transaction. No provider holds it, unless it says so. */
export interface Library extends Pick<Stack, 'query' | 'close'> {
  transaction: Style;
  provided?: object;
}

/** What a case works with. */
export interface World extends Library {
  cache: CacheGuardService;
  /** The cached price, loaded on the transaction if one is given. */
  read(handle?: Handle): Promise<number>;
  /** A `@CachePut` method that writes the price, and returns what a cached read then gives. */
  put(handle: Handle, amount: number): Promise<number>;
  /** Runs work as the handler of a POST request. */
  request<T>(work: () => Promise<T>): Promise<T>;
  /** Runs work outside any request. */
  job<T>(work: () => Promise<T>): Promise<T>;
}

/** A case throws if it fails. It may run outside jest. */
export type Case = (world: World) => Promise<void>;

/** Starts an app that is told nothing about the library, and runs the case. */
export async function runCase(run: Case, library: Library, redis: RedisAddress, namespace: string): Promise<void> {
  const works: (() => Promise<void>)[] = [];
  @Controller()
  class Routes {
    @Post(':index')
    run(@Param('index') index: string) {
      return works[Number(index)]!();
    }
  }
  class Prices {
    @CachePut({ key: () => 'price' })
    async put(handle: Handle, amount: number): Promise<number> {
      await update(handle, amount);
      return read(handle);
    }
  }
  @Module({
    imports: [CacheGuardModule.forRoot({ namespace, redis: redisOption(redis), redisTimeout: '5s' })],
    providers: [Prices, { provide: 'client', useValue: library.provided ?? {} }],
    controllers: [Routes],
  })
  class AppModule {}

  const app = await NestFactory.create(AppModule, { logger: false, forceCloseConnections: true });
  await app.listen(0, '127.0.0.1');
  const [cache, url] = [app.get(CacheGuardService), await app.getUrl()];
  const outside = new AsyncResource('job');
  const request: World['request'] = (work) =>
    new Promise((resolve, reject) => {
      const index = works.push(() => work().then(resolve, reject)) - 1;
      outside.runInAsyncScope(() => fetch(`${url}/${index}`, { method: 'POST' })).catch(() => undefined);
    });
  const read: World['read'] = (handle = library) => cache.getOrLoad('price', () => amountOf(handle.query));
  const put: World['put'] = (handle, amount) => app.get(Prices).put(handle, amount);
  try {
    await run({ ...library, cache, read, put, request, job: (work) => outside.runInAsyncScope(work) });
  } finally {
    await app.close();
  }
}
