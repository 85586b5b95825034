import { ClassSerializerInterceptor, Controller, Get, UseInterceptors } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { Cacheable, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import type { Fleet } from '../support/fleet.js';
import { untilConnected, type Instance } from '../support/instance.js';
import { redisOption } from '../support/redis-address.js';
import type { Stack } from './stack.js';

/** An instance whose routes `/cached` and `/uncached` both answer with one loader's result. */
export interface App extends Instance {
  get(path: string): Promise<[cache: string | null, body: string]>;
}

/** Starts an app that provides a database client, and tells the cache nothing about it. */
export async function startApp(
  fleet: Fleet,
  { client, types }: Pick<Stack, 'client' | 'types'>,
  load?: () => Promise<unknown>,
  usesClassTransformer = false,
): Promise<App> {
  @Controller()
  @UseInterceptors(...(usesClassTransformer ? [ClassSerializerInterceptor] : []))
  class Routes {
    @Get('cached')
    @Cacheable({ scope: 'public' })
    cached() {
      return load!();
    }

    @Get('uncached')
    uncached() {
      return load!();
    }
  }

  const redis = fleet.hasRedis ? redisOption(fleet.topology.address) : undefined;
  const module = await Test.createTestingModule({
    imports: [CacheGuardModule.forRoot({ namespace: fleet.namespace, redis, redisTimeout: '5s', types })],
    providers: [{ provide: 'client', useValue: client }],
    controllers: [Routes],
  }).compile();
  const logs: string[] = [];
  const record = (message: string): void => void logs.push(message);
  Object.assign(module.get(Cache).log, { sink: { log: record, warn: record } });
  const server = module.createNestApplication({ forceCloseConnections: true });
  fleet.atEnd(() => server.close());
  await server.listen(0, '127.0.0.1');
  const cache = module.get(CacheGuardService);
  if (redis) await untilConnected(cache);
  const get: App['get'] = async (path) => {
    const response = await fetch(`${await server.getUrl()}/${path}`);
    return [response.headers.get('x-cache'), await response.text()];
  };
  return { app: module, cache, logs, events: [], get, close: () => server.close() };
}
