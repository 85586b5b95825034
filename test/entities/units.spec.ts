import { AsyncResource } from 'node:async_hooks';
import { Agent, request as send } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { All, Controller, Injectable, Module, Post, UseGuards, UseInterceptors } from '@nestjs/common';
import { RouterProxy } from '@nestjs/core/router/router-proxy.js';
import { GraphQLModule, Mutation, Query, ResolveField, Resolver } from '@nestjs/graphql';
import { FileInterceptor } from '@nestjs/platform-express';
import { Cacheable, CacheEvict, CachePut } from 'nestjs-cache-guard';
import { defer, lastValueFrom, Observable, race, timer, map } from 'rxjs';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { gate, PLATFORMS, serve, start, type Platform } from '../nest/harness.js';
import { until } from '../support/until.js';

/** Made outside any request, so that what runs in it has lost its context, as behind a callback of a shared socket. */
const nowhere = new AsyncResource('nowhere');
const turn = () => new Promise((resolve) => setImmediate(resolve));

async function shop(platform: Platform) {
  const seen: Record<string, any> = {};
  const note = (where: string) => {
    const unit = scope.unit();
    seen[where] = unit && { unit, mayWrite: unit.mayWrite };
    return true;
  };
  const [entered, released] = [gate(), gate()];
  const guard = { canActivate: () => note('guard') };
  const forgetful = {
    intercept: (_: unknown, next: any) => note('interceptor') && nowhere.runInAsyncScope(() => next.handle()),
  };
  const impatient = { intercept: (_: unknown, next: any) => race(next.handle(), timer(1).pipe(map(() => 'timeout'))) };
  const slowly = async () => {
    entered.open();
    await released.opened;
    await turn();
    return note('handler');
  };

  @Controller()
  @UseGuards(guard)
  class Routes {
    @All('any')
    @UseInterceptors(forgetful)
    async any() {
      await turn();
      return note('handler');
    }

    @Post('upload')
    @UseInterceptors(FileInterceptor('file'))
    upload() {
      return note('handler');
    }

    @Post('search')
    @Cacheable({ scope: 'public', key: 'search' })
    async search() {
      return note('handler');
    }

    @Post('slow')
    slow() {
      return slowly();
    }

    @Post('timed')
    @UseInterceptors(impatient)
    timed() {
      return slowly();
    }
  }
  @Module({ controllers: [Routes] })
  class Shop {
    configure(consumer: any) {
      consumer
        .apply((_req: any, _res: any, next: any) => note('middleware') && nowhere.runInAsyncScope(next))
        .forRoutes(Routes);
    }
  }
  const served = await serve(platform, {
    imports: [Shop],
    configure: (app) => app.use((_req: any, _res: any, next: any) => note('first') && nowhere.runInAsyncScope(next)),
  });
  const { scope } = served.module.get(Cache);
  const units = () => [...new Set(Object.values(seen).map((noted) => noted?.unit))];
  return { ...served, seen, units, entered, released, isOff: () => (scope as any).users === 0 };
}

describe.each(PLATFORMS)('the unit of work of a request on %s', (platform) => {
  it.each(['POST', 'PUT', 'PATCH', 'DELETE'])(
    'is one for all the code of a %s, where the context is lost too',
    async (method) => {
      const { call, seen, units, isOff } = await shop(platform);
      await call(method, '/any', method === 'DELETE' ? { 'content-length': '7' } : {}, { a: 1 });
      expect(Object.keys(seen)).toEqual(['first', 'middleware', 'guard', 'interceptor', 'handler']);
      expect(units()).toEqual([expect.objectContaining({ mayWrite: true })]);
      await until(isOff);
    },
  );

  it('does not reach the next request on the socket', async () => {
    const { app, call, units, entered, released } = await shop(platform);
    // Another request keeps the storage on.
    const slow = call('POST', '/slow');
    await entered.opened;
    const agent = new Agent({ keepAlive: true, maxSockets: 1 });
    const { port } = app.getHttpServer().address();
    const found = [];
    for (const method of ['POST', 'GET', 'POST']) {
      await new Promise((resolve) => {
        send({ host: '127.0.0.1', port, method, path: '/any', agent }, (reply) => resolve(reply.toArray())).end();
      });
      found.push(...units());
    }
    expect([found.length, new Set(found).size, found[1]]).toEqual([3, 3, undefined]);
    released.open();
    await slow;
    agent.destroy();
  });

  it.each(['slow', 'timed'])(
    'lasts until the handler of /%s has ended, though its response has closed',
    async (path) => {
      const { app, call, seen, units, entered, released, isOff } = await shop(platform);
      const closed = gate();
      app.getHttpServer().on('request', (_: unknown, response: any) => response.on('close', () => closed.open()));
      const client = new AbortController();
      const sent = call('POST', `/${path}`, {}, undefined, client.signal).catch(() => undefined);
      await entered.opened;
      if (path === 'slow') client.abort();
      await Promise.all([sent, closed.opened]);
      await turn();
      released.open();
      await until(() => 'handler' in seen);
      expect(units()).toEqual([expect.objectContaining({ mayWrite: true })]);
      await until(isOff);
    },
  );

  it('is a read from the guards on, if the route is cached', async () => {
    const { call, seen } = await shop(platform);
    await call('POST', '/search');
    expect([seen.guard.mayWrite, seen.handler?.mayWrite ?? false]).toEqual([false, false]);
  });

  it('stops start-up if a hook in Nest is not found', async () => {
    const { createProxy } = RouterProxy.prototype;
    Reflect.deleteProperty(RouterProxy.prototype, 'createProxy');
    try {
      await expect(serve(platform, {})).rejects.toThrow('the method "createProxy" of RouterProxy was not found');
    } finally {
      RouterProxy.prototype.createProxy = createProxy;
    }
  });

  it('stops start-up if the hook in the platform is not found', async () => {
    const configure = (app: any) => {
      const adapter = app.getHttpAdapter();
      adapter.getType = () => (platform === 'express' ? 'fastify' : 'express');
    };
    await expect(serve(platform, { configure })).rejects.toThrow(/(onRequest hooks|Express app) was not found/);
  });
});

describe('the unit of work', () => {
  it('covers a request that Fastify injects', async () => {
    const { app, seen, units, isOff } = await shop('fastify');
    await (app as any).inject({ method: 'POST', url: '/any', payload: { a: 1 } });
    expect([Object.keys(seen).length, units()]).toEqual([5, [expect.objectContaining({ mayWrite: true })]]);
    await until(isOff);
  });

  it("keeps its own transactions where middleware goes on in another request's context", async () => {
    const seen: any[] = [];
    @Controller()
    class Routes {
      @Post()
      write() {
        seen.push(scope.unit()!.transactions);
      }
    }
    // As a pool does, which calls a waiter back in the context of whoever freed the connection.
    const waiting: (() => void)[] = [];
    const pool = (_req: any, _res: any, next: any) => waiting.push(next) === 2 && waiting.forEach((go) => go());
    const { call, module } = await serve('express', { controllers: [Routes], configure: (app) => app.use(pool) });
    const { scope } = module.get(Cache);
    await Promise.all([call('POST', '/'), call('POST', '/')]);
    expect(new Set(seen).size).toBe(2);
  });

  it('covers a handler behind multer', async () => {
    const { app, seen, units } = await shop('express');
    const body = new FormData();
    body.set('file', new Blob([Buffer.alloc(300_000)]), 'a.bin');
    await (await fetch(`${await app.getUrl()}/upload`, { method: 'POST', body })).text();
    expect([seen.handler.mayWrite, units().length]).toEqual([true, 1]);
  });

  it('goes by the type of a GraphQL operation, also in a batch of both', async () => {
    const mayWrite = async () => (await turn(), scope.unit()?.mayWrite ?? false);
    @Resolver('Result')
    class Resolvers {
      @Query()
      async read() {
        return { root: await mayWrite() };
      }

      @Mutation()
      async write() {
        return { root: await mayWrite() };
      }

      @ResolveField()
      field() {
        return mayWrite();
      }
    }
    const typeDefs =
      'type Result { root: Boolean, field: Boolean } type Query { read: Result } type Mutation { write: Result }';
    const { call, module } = await serve('express', {
      imports: [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs, allowBatchedHttpRequests: true } as any)],
      providers: [Resolvers],
    });
    const { scope } = module.get(Cache);
    const [read, write] = [{ query: '{ read { root field } }' }, { query: 'mutation { write { root field } }' }];
    const ask = async (body: unknown) => (await call('POST', '/graphql', {}, body)).body;
    const written = { data: { write: { root: true, field: true } } };
    expect(await ask(read)).toEqual({ data: { read: { root: false, field: false } } });
    expect(await ask(write)).toEqual(written);
    expect([(await ask([write, read]))[0], (await ask([read, write]))[1]]).toEqual([written, written]);
  });

  it('is entered by @CacheEvict and @CachePut methods, unless their caller has one', async () => {
    const seen: unknown[] = [];
    const note = async () => (await turn(), seen.push(scope.unit()));
    @Injectable()
    class Writes {
      @CacheEvict({ key: 'a' })
      async evict() {
        await note();
        await this.put();
      }

      @CachePut({ key: 'b' })
      put() {
        return note();
      }

      @CacheEvict({ key: 'a' })
      evictLater(): Observable<number> {
        return defer(note);
      }

      @CachePut({ key: 'b' })
      putLater(): Observable<number> {
        return defer(note);
      }
    }
    const { get } = await start({ providers: [Writes] });
    const { scope } = get(Cache);
    const writes = get(Writes);
    await writes.evict();
    await writes.put();
    await lastValueFrom(writes.evictLater());
    await lastValueFrom(writes.putLater());
    expect(seen).toEqual(Array(5).fill(expect.objectContaining({ mayWrite: true })));
    expect([seen[0] === seen[1], new Set(seen).size, (scope as any).users]).toEqual([true, 4, 0]);
  });
});
