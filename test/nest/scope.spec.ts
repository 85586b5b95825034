import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Header, Inject, Injectable, Scope, UseGuards } from '@nestjs/common';
import { ContextIdFactory, REQUEST } from '@nestjs/core';
import { Cacheable, type CacheGuardModuleOptions, type CacheScope } from 'nestjs-cache-guard';
import { ClsModule, ClsService, ClsServiceManager } from 'nestjs-cls';
import { PLATFORMS, serve } from './harness.js';

describe.each(PLATFORMS)('scope on %s', (platform) => {
  /** `/me` answers with the number of its load, so equal bodies mean a shared entry. */
  async function me(scope?: CacheScope, options?: CacheGuardModuleOptions) {
    const session: { user?: unknown } = {};
    const signIn = {
      canActivate(context: any) {
        context.switchToHttp().getRequest().user = session.user;
        return true;
      },
    };
    let loads = 0;
    @Controller()
    @UseGuards(signIn)
    class Me {
      @Get('me')
      @Cacheable({ scope })
      async me() {
        return { load: ++loads };
      }

      @Get('keyed')
      @Header('Cache-Control', 'max-age=60')
      @Cacheable({ scope, key: 'me' })
      async keyed() {
        return { load: ++loads };
      }
    }
    const server = await serve(platform, { controllers: [Me], options });
    const load = async (headers = {}, path = '/me') => (await server.get(path, headers)).body.load;
    return { ...server, session, load };
  }

  it.each(['authorization', 'cookie', 'x-gateway-user', 'accept-language', 'x-forwarded-host', 'host'])(
    'keeps callers apart by %s',
    async (name) => {
      const { load } = await me();
      const [a, b] = [{ [name]: 'a.b' }, { [name]: 'a_b' }];
      expect([await load(a), await load(b), await load(), await load(a), await load(b)]).toEqual([1, 2, 3, 1, 2]);
    },
  );

  it('keeps callers apart by the user that a guard put on the request', async () => {
    const { load, session } = await me();
    const loads = [];
    for (const email of ['a.b@x.test', 'a_b@x.test', 'a.b@x.test']) {
      session.user = { email };
      loads.push(await load());
    }
    expect(loads).toEqual([1, 2, 1]);
  });

  it('does not cache for a user that it cannot tell from others, and says so once', async () => {
    const { load, session, logs } = await me();
    session.user = { can: () => true };
    expect([await load(), await load()]).toEqual([1, 2]);
    expect(logs).toEqual([expect.stringMatching(/Me\.me is not cached: request\.user .* "scope"/)]);
  });

  it('shares among requests that differ only in transport, tracing and browser headers, or in their order', async () => {
    const { load, logs } = await me();
    await load({ a: '1', b: '2', host: 'shop.test:1' });
    const noise = ['user-agent', 'x-request-id', 'traceparent', 'x-forwarded-for', 'referer', 'sec-fetch-mode'];
    expect(await load({ b: '2', a: '1', host: 'shop.test:2', ...Object.fromEntries(noise.map((n) => [n, 'x'])) })).toBe(
      1,
    );
    expect(logs).toEqual([]);
  });

  it('sorts the query by name only', async () => {
    const { load } = await me();
    const loads = [];
    for (const query of ['a=1&b=2', 'b=2&a=1', 'a=1&a=2', 'a=2&a=1', 'a=1&%61=2', '%61=2&a=1', 'a=1%26b=2']) {
      loads.push(await load({}, `/me?${query}`));
    }
    expect(loads).toEqual([1, 1, 2, 3, 4, 5, 6]);
  });

  it('stays private under an explicit key, and a delete reaches every caller', async () => {
    const { load, cache } = await me();
    const both = async () => [await load({ cookie: 'a' }, '/keyed'), await load({ cookie: 'b' }, '/keyed')];
    expect([...(await both()), ...(await both())]).toEqual([1, 2, 1, 2]);
    expect(await cache.get('me')).toBeUndefined();
    await cache.delete('me');
    expect(await both()).toEqual([3, 4]);
  });

  it('says that its responses are private', async () => {
    const { get } = await me();
    for (let round = 0; round < 2; round++) {
      expect((await get('/me')).headers['cache-control']).toBe('private');
      expect((await get('/keyed')).headers['cache-control']).toBe('private, max-age=60');
    }
  });

  it('logs once which header splits a route, without its value, unless the scope was chosen', async () => {
    for (const scope of [undefined, 'private'] as const) {
      const { load, logs } = await me(scope);
      for (const token of ['secret-1', 'secret-2', 'secret-3']) await load({ 'x-token': token, 'x-same': '1' });
      const advice = /Me\.me .* header "x-token"\. That is safe\..*scope: 'private'.* For more hits, set "scope"/;
      expect(logs).toEqual(scope ? [] : [expect.stringMatching(advice)]);
      expect(logs.join()).not.toContain('secret');
    }
  });

  it('gives one answer to all when public, by its own option or the defaults', async () => {
    for (const { load } of [await me('public'), await me(undefined, { defaults: { scope: 'public' } })]) {
      expect([await load({ cookie: 'a' }), await load({ cookie: 'b' })]).toEqual([1, 1]);
    }
  });

  it('gives one answer for each string of a function, and does not cache undefined', async () => {
    const { load } = await me((request) => request.headers.team);
    const loads = [];
    for (const headers of [{ team: 'a' }, { team: 'a', cookie: 'x' }, { team: '' }, {}, {}, { team: '' }]) {
      loads.push(await load(headers));
    }
    expect(loads).toEqual([1, 1, 2, 3, 4, 2]);
  });

  it.each<[string, (id: string) => any]>([
    ['a number', Number],
    ['a BigInt', BigInt],
    ['an ObjectId', (id) => ({ toHexString: () => id })],
  ])('takes %s from a function', async (_name, owner) => {
    const { load } = await me((request) => owner(request.headers.id));
    expect([await load({ id: '1' }), await load({ id: '2' }), await load({ id: '1' })]).toEqual([1, 2, 1]);
  });

  it('fails rather than share when the function returns an object', async () => {
    const { get, logs } = await me((request) => request.headers);
    expect((await get('/me')).status).toBe(500);
    expect(logs.join()).toMatch(/Me\.me: "scope" returned a value of type object/);
  });

  it('applies the scope of a request-scoped provider to its own request', async () => {
    let loads = 0;
    @Injectable({ scope: Scope.REQUEST })
    class Basket {
      @Inject(REQUEST) private readonly request: any;

      @Cacheable({ scope: 'private' })
      async own() {
        return `${this.request.headers.user}:${++loads}`;
      }
    }
    // Request-scoped only through what it injects, and with no REQUEST of its own.
    @Injectable()
    class Totals {
      constructor(readonly basket: Basket) {}

      @Cacheable({ scope: (request) => request.headers.user })
      async total() {
        return ++loads;
      }
    }
    @Controller()
    class Shop {
      constructor(private readonly totals: Totals) {}

      @Get()
      async read() {
        return [await this.totals.basket.own(), await this.totals.total()];
      }
    }
    const { get } = await serve(platform, { controllers: [Shop], providers: [Basket, Totals] });
    const bodies = [];
    for (const user of ['a', 'b', 'a']) bodies.push((await get('/', { user })).text);
    expect(bodies).toEqual(['["a:1",2]', '["b:3",4]', '["a:1",2]']);
  });

  it('shows the scope function of a durable provider its payload', async () => {
    let loads = 0;
    @Injectable({ scope: Scope.REQUEST, durable: true })
    class Tenant {
      @Cacheable({ scope: (payload) => payload.tenant })
      async settings() {
        return ++loads;
      }
    }
    @Controller()
    class Settings {
      constructor(private readonly tenant: Tenant) {}

      @Get()
      read() {
        return this.tenant.settings();
      }
    }
    const trees = { a: ContextIdFactory.create(), b: ContextIdFactory.create() };
    const { get } = await serve(platform, { controllers: [Settings], providers: [Tenant] });
    ContextIdFactory.apply({
      attach: (id, { headers: { tenant } }: { headers: { tenant: 'a' | 'b' } }) => ({
        resolve: ({ isTreeDurable }) => (isTreeDurable ? trees[tenant] : id),
        payload: { tenant },
      }),
    });
    try {
      const texts = [];
      for (const tenant of ['a', 'b', 'a']) texts.push((await get('/', { tenant })).text);
      expect(texts).toEqual(['1', '2', '1']);
    } finally {
      ContextIdFactory.apply(undefined!);
    }
  });

  it('takes the partition from nestjs-cls, also in a background refresh, and does not cache without one', async () => {
    let loads = 0;
    @Controller()
    class Prices {
      constructor(private readonly cls: ClsService) {}

      @Get('prices')
      @Cacheable({ scope: 'public', logicalTtl: '1s' })
      async prices() {
        return `${this.cls.get('tenant')}:${++loads}`;
      }
    }
    const setup = (cls: ClsService, request: any) => cls.set('tenant', request.headers.tenant);
    const { get, clock } = await serve(platform, {
      imports: [ClsModule.forRoot({ global: true, middleware: { mount: true, setup } })],
      controllers: [Prices],
      options: { partition: () => ClsServiceManager.getClsService().get('tenant') },
    });
    const read = async (tenant?: string) => (await get('/prices', tenant ? { tenant } : {})).text;

    expect([await read('a'), await read('b'), await read('a')]).toEqual(['a:1', 'b:2', 'a:1']);
    await clock.advance('2s');
    expect([await read('b'), await read('b')]).toEqual(['b:2', 'b:3']);
    expect([await read(), await read()]).toEqual(['undefined:4', 'undefined:5']);
  });
});
