import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach, describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Injectable, Module, Param, Req, Res, Scope, UseGuards } from '@nestjs/common';
import { RESPONSE_PASSTHROUGH_METADATA, ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { ModulesContainer } from '@nestjs/core';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { Args, Query } from '@nestjs/graphql';
import { Test, type TestingModule } from '@nestjs/testing';
import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
import { CACHE_GUARD_PATCHES } from '../../libs/cache-guard/src/nest/module-options.js';
import { until } from '../support/until.js';
import { compile, gate, PLATFORMS, serve, start } from './harness.js';

const exceptions = ExceptionsHandler.prototype;
const nestsNext = exceptions.next;

function shop(scope = Scope.DEFAULT) {
  @Controller({ scope })
  class Shop {
    @Get('items/:id')
    @Cacheable({ scope: 'public' })
    async item(@Param('id') id: string, ...rest: unknown[]) {
      return { id, rest: rest.length };
    }

    @Get('plain')
    @Cacheable({ scope: 'public' })
    async plain(...rest: unknown[]) {
      return { rest: rest.length };
    }

    @Get('passthrough')
    @Cacheable({ scope: 'public', key: 'passthrough' })
    async passthrough(@Res({ passthrough: true }) _response: unknown) {}

    @Get('limited')
    @Cacheable({ scope: 'public', rateLimit: { perSecond: 0.05, burst: 1 }, unless: () => true })
    async limited() {}

    @Query(() => String)
    @Cacheable({ scope: 'public' })
    async resolver(@Args('id') _id: string) {}
  }
  return Shop;
}

/** A copy of the class's own parameter metadata, in which a missing key differs from an undefined value. */
function metadataOf(type: object) {
  return ['item', 'plain', 'passthrough', 'resolver'].flatMap((name) =>
    [ROUTE_ARGS_METADATA, RESPONSE_PASSTHROUGH_METADATA].map((key) =>
      Reflect.hasOwnMetadata(key, type, name) ? `${JSON.stringify(Reflect.getOwnMetadata(key, type, name))}` : 'none',
    ),
  );
}

describe('the patch of Nest’s exception handler', () => {
  it('stays until the last app has closed', async () => {
    const first = await serve('express', {});
    const second = await serve('express', { controllers: [shop()] });
    await first.app.close();
    await first.app.close();
    await second.get('/limited');
    expect((await second.get('/limited')).status).toBe(503);
    await second.app.close();
    expect(exceptions.next).toBe(nestsNext);
  });

  it('keeps a patch that was put on top of it, and stops translating', async () => {
    const first = await serve('express', { controllers: [shop()] });
    const ours = exceptions.next;
    const seen: unknown[] = [];
    const theirs = function (this: ExceptionsHandler, exception: any, host: any) {
      seen.push(exception);
      return ours.call(this, exception, host);
    };
    exceptions.next = theirs;
    try {
      await first.get('/limited');
      await first.get('/limited');
      await first.app.close();
      expect(exceptions.next).toBe(theirs);

      const filter = { exceptionMetatypes: [], func: jest.fn() };
      const handler = new ExceptionsHandler();
      handler.setCustomFilters([filter as any]);
      handler.next(seen[0] as Error, {} as any);
      expect(filter.func.mock.calls[0]![0]).toBe(seen[0]);

      const second = await serve('express', { controllers: [shop()] });
      await second.get('/limited');
      expect((await second.get('/limited')).status).toBe(503);
      await second.app.close();
      expect(exceptions.next).toBe(theirs);
    } finally {
      exceptions.next = nestsNext;
    }
  });
});

describe('the extra route parameters', () => {
  it('stay until the last app that shares the controller has closed', async () => {
    const Shop = shop(Scope.REQUEST);
    const original = metadataOf(Shop);
    const first = await serve('express', { controllers: [Shop] });
    const second = await serve('express', { controllers: [Shop] });
    await first.app.close();
    // Nest reads a request-scoped route's parameters at its first request.
    expect((await second.get('/items/1')).cache).toBe('MISS');
    await second.app.close();
    expect(metadataOf(Shop)).toEqual(original);
  });

  it('are removed from a subclass as well', async () => {
    const Shop = shop();
    @Controller('outlet')
    class Outlet extends Shop {}
    const original = [metadataOf(Shop), metadataOf(Outlet)];
    await (await serve('express', { controllers: [Shop, Outlet] })).app.close();
    expect([metadataOf(Shop), metadataOf(Outlet)]).toEqual(original);
  });

  it('leave a parameter that was added after them', async () => {
    const Shop = shop();
    const { app } = await serve('express', { controllers: [Shop] });
    Param('late')(Shop.prototype, 'plain', 0);
    await app.close();
    expect(Object.values(Reflect.getMetadata(ROUTE_ARGS_METADATA, Shop, 'plain'))).toMatchObject([{ data: 'late' }]);
  });

  it('do not reach a later app without the module', async () => {
    const Shop = shop();
    await (await serve('express', { controllers: [Shop] })).app.close();
    const app = (await Test.createTestingModule({ controllers: [Shop] }).compile()).createNestApplication();
    try {
      await app.listen(0, '127.0.0.1');
      expect(await (await fetch(`${await app.getUrl()}/plain`)).json()).toEqual({ rest: 0 });
    } finally {
      await app.close();
    }
  });
});

describe('a start-up that fails', () => {
  @Injectable()
  class Wrong {
    @Cacheable({ ttl: 'soon' })
    async method() {}
  }
  const broken = { provide: 'broken', useFactory: () => Promise.reject(new Error('broken')) };

  it.each([
    ['a decorator', { providers: [Wrong] }, /soon/],
    ['the module’s options', { options: { defaults: { ttl: 'soon' } } }, /soon/],
    ['a second forRoot', { imports: [CacheGuardModule.forRoot()] }, /twice/],
    ['another provider’s factory', { providers: [broken] }, /broken/],
  ])('over %s leaves no patch, without a call of close', async (_name, setup, message) => {
    const Shop = shop();
    const original = metadataOf(Shop);
    await expect(serve('express', { ...setup, controllers: [Shop] })).rejects.toThrow(message);
    expect(metadataOf(Shop)).toEqual(original);
    expect(exceptions.next).toBe(nestsNext);
  });

  it('in another module’s hook leaves no patch once the app is closed', async () => {
    @Module({})
    class Failing {
      onModuleInit() {
        throw new Error('broken');
      }
    }
    const Shop = shop();
    const original = metadataOf(Shop);
    const app = (await compile({ imports: [Failing], controllers: [Shop] })).module.createNestApplication();
    await expect(app.init()).rejects.toThrow('broken');
    await app.close();
    expect(metadataOf(Shop)).toEqual(original);
    expect(exceptions.next).toBe(nestsNext);
  });
});

describe('closing', () => {
  const modulesOf = (module: TestingModule) => [...module.get(ModulesContainer).values()];

  it('stops injecting the request into request-scoped classes', async () => {
    const Shop = shop(Scope.REQUEST);
    const { app, module, get } = await serve('express', { controllers: [Shop] });
    const wrapper = modulesOf(module).flatMap(({ controllers }) => controllers.get(Shop) ?? [])[0]!;
    const injected = () => wrapper.getPropertiesMetadata().map(({ key }) => key.toString());
    await get('/plain');
    expect(injected()).toContain('Symbol(request)');
    await app.close();
    expect(injected()).toEqual(['Symbol(CacheGuard)']);
  });

  it('gives the module its own distance back', async () => {
    const { module } = await start({});
    const ours = modulesOf(module).find(({ metatype }) => metatype === CacheGuardModule)!;
    await module.close();
    expect(ours.distance).toBeLessThan(Infinity);
  });

  it('removes the onSend hook from Fastify’s routes, and leaves the app’s own', async () => {
    let context: any;
    @Controller()
    class Hooked {
      @Get()
      @Cacheable({ scope: 'public', key: () => 'key' })
      async read(@Req() request: any) {
        context = request[Object.getOwnPropertySymbols(request).find((key) => key.description === 'fastify.context')!];
        return 'body';
      }
    }
    const own = async () => {};
    for (const hooks of [null, ['bound own']]) {
      const configure = (app: any) => hooks && app.getHttpAdapter().getInstance().addHook('onSend', own);
      const { app, get } = await serve('fastify', { controllers: [Hooked], configure });
      await get('/');
      const names = () => context.onSend && context.onSend.map((hook: any) => hook.name);
      expect(names()).toEqual(['runTap', ...(hooks ?? [])]);
      await app.close();
      expect(names()).toEqual(hooks);
    }
  });

  it('does not wait for jest’s fake timers', async () => {
    const { module } = await start({});
    jest.useFakeTimers();
    try {
      await expect(module.close()).resolves.toBeUndefined();
    } finally {
      jest.useRealTimers();
    }
  });
});

describe.each(PLATFORMS)('closing on %s', (platform) => {
  const servers: Server[] = [];
  afterEach(() => servers.splice(0).forEach((server) => server.close().closeAllConnections()));

  /** Serves the app through a server that Nest does not drain, as a serverless wrapper does. */
  async function serveFromOutside(controller: any) {
    const served = await serve(platform, { controllers: [controller] });
    const server = createServer((request, response) => served.app.getHttpServer().emit('request', request, response));
    servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return { ...served, send: () => fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`) };
  }

  it('gives the adapter its own reply back', async () => {
    const { app, get } = await serve(platform, { controllers: [shop()] });
    const adapter = app.getHttpAdapter();
    await get('/plain');
    expect(Object.hasOwn(adapter, 'reply')).toBe(true);
    await app.close();
    expect(Object.hasOwn(adapter, 'reply')).toBe(false);
  });

  it('keeps a reply that was put on top of ours', async () => {
    const { app, get } = await serve(platform, { controllers: [shop()] });
    const adapter = app.getHttpAdapter();
    await get('/plain');
    const theirs = (adapter.reply = adapter.reply.bind(adapter));
    await app.close();
    expect(adapter.reply).toBe(theirs);
  });

  it.each([
    ['singleton', Scope.DEFAULT],
    ['request-scoped', Scope.REQUEST],
  ])('serves a request that reaches a %s route afterwards, and patches nothing for it', async (_name, scope) => {
    const guard = gate();
    let waiting = false;
    @Controller({ scope })
    class Late {
      @Get()
      @UseGuards({ canActivate: () => ((waiting = true), guard.opened.then(() => true)) })
      @Cacheable({ scope: 'public' })
      async read() {
        return 'body';
      }
    }
    const { app, send } = await serveFromOutside(Late);
    const sent = send();
    await until(() => waiting);
    await app.close();
    guard.open();
    const response = await sent;
    expect([response.status, await response.text()]).toEqual([200, 'body']);
    expect(Object.hasOwn(app.getHttpAdapter(), 'reply')).toBe(false);
  });

  it('turns the refusal of a load that it ends into a 503', async () => {
    let loading = false;
    @Controller()
    class Slow {
      @Get()
      @Cacheable({ scope: 'public' })
      read() {
        loading = true;
        return gate().opened;
      }
    }
    const { app, send } = await serveFromOutside(Slow);
    const sent = send();
    await until(() => loading);
    await app.close();
    expect((await sent).status).toBe(503);
  });

  it.each([
    ['just before', (close: () => void) => close()],
    ['just after', queueMicrotask],
  ])('sends the body of a hit when the patches are undone %s it', async (_name, schedule) => {
    let onRead = () => {};
    @Controller()
    class Raced {
      @Get()
      @Cacheable({ scope: 'public', key: () => (onRead(), 'key') })
      async read() {
        return 'body';
      }
    }
    const { module, get } = await serve(platform, { controllers: [Raced] });
    await get('/');
    onRead = () => schedule(() => void module.get(CACHE_GUARD_PATCHES).close());
    expect(await get('/')).toMatchObject({ status: 200, cache: 'HIT', text: 'body' });
  });
});
