import { AsyncResource } from 'node:async_hooks';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cacheable, CacheEvict, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { redisOption, type RedisAddress } from '../support/redis-address.js';
import type { Handle, Query, Stack, Style } from './stack.js';

export const amountOf = async (query: Query): Promise<number> =>
  (await query('SELECT amount FROM prices WHERE id = 1'))[0].amount;
export const update = ({ query }: Handle, amount: number) => query(`UPDATE prices SET amount = ${amount} WHERE id = 1`);

/** An app that provides the stack's client, and tells the cache nothing about it. */
async function startApp(stack: Stack, redis: RedisAddress, namespace: string) {
  class Prices {
    loads = 0;

    @Cacheable({ key: () => 'price', tags: ['prices'] })
    async read(handle?: Handle, _native?: object): Promise<number> {
      this.loads++;
      return amountOf((handle ?? stack).query);
    }

    @CacheEvict({ key: () => 'price' })
    async write(handle: Handle, amount: number): Promise<void> {
      await update(handle, amount);
    }
  }
  @Module({
    imports: [CacheGuardModule.forRoot({ namespace, redis: redisOption(redis), redisTimeout: '5s' })],
    providers: [Prices, { provide: 'client', useValue: stack.client }],
  })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  return { prices: app.get(Prices), cache: app.get(CacheGuardService), close: () => app.close() };
}

type App = Awaited<ReturnType<typeof startApp>>;

/** What a case works with. */
export interface World extends App {
  stack: Stack;
  transaction: Style;
  /** Runs work as another request would. */
  elsewhere<T>(work: () => T): T;
  /** Starts another app on the same client and the same Redis. */
  start(): Promise<App>;
}

/** A case throws if it fails. It may run outside jest. */
export type Case = (world: World) => Promise<void>;

export async function runCase(run: Case, stack: Stack, style: string, redis: RedisAddress, namespace: string) {
  const apps: App[] = [];
  const start = async () => apps[apps.push(await startApp(stack, redis, namespace)) - 1]!;
  const outside = new AsyncResource('another request');
  const elsewhere: World['elsewhere'] = (work) => outside.runInAsyncScope(work);
  try {
    await run({ ...(await start()), stack, transaction: stack.styles[style]!, elsewhere, start });
  } finally {
    for (const app of apps) await app.close();
  }
}
