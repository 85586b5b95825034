import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Get, Header, Headers, HttpCode, NotFoundException } from '@nestjs/common';
import { Param, Post, Query, Redirect, Req, Res, Scope, UseInterceptors } from '@nestjs/common';
import { Cacheable, CacheGuardInterceptor, type CacheableOptions, CacheGuardService } from 'nestjs-cache-guard';
import { tap } from 'rxjs';
import { PLATFORMS, serve, type Reply, type Setup } from './harness.js';

const PUBLIC = { scope: 'public', key: () => 'page' } as const;
const FOR_AN_HOUR = {
  'cache-control': 'public, max-age=3600',
  'cdn-cache-control': 'max-age=3600',
  'cloudflare-cdn-cache-control': 'max-age=3600',
  expires: 'Fri, 01 Jan 2100 00:00:00 GMT',
};

const declared = (headers: object) => applyDecorators(...Object.entries(headers).map(([n, v]) => Header(n, v)));
const setAll = (response: any, headers: object) => Object.entries(headers).forEach(([n, v]) => response.header(n, v));
const middleware = (headers: object) => (app: any) =>
  app.use((_: unknown, response: any, next: any) => {
    for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
    next();
  });
const outerInterceptor = (headers: object) => (app: any) =>
  app.useGlobalInterceptors({
    intercept: (context: any, next: any) => next.handle().pipe(tap(() => setAll(context.getArgByIndex(1), headers))),
  });
const exceptionFilter = (headers: object) => (app: any) =>
  app.useGlobalFilters({
    catch: (_: unknown, host: any) => (
      setAll(host.getArgByIndex(1), headers),
      host.getArgByIndex(1).status(404).send()
    ),
  });
/** As `on-headers` does. */
const headersListener = (headers: object) => (app: any) =>
  app.use((_: unknown, response: any, next: any) => {
    const { writeHead } = response;
    response.writeHead = (status: number, given = {}) => {
      for (const [name, value] of Object.entries({ ...given, ...headers })) response.setHeader(name, value);
      return writeHead.call(response, status);
    };
    next();
  });
/** Fastify's `onSend`, or a wrapper of Express's `send`. */
const sendHook = (headers: object) => (app: any) => {
  const server = app.getHttpAdapter().getInstance();
  if (server.addHook) return void server.addHook('onSend', async (_: unknown, reply: any) => setAll(reply, headers));
  app.use((_: unknown, response: any, next: any) => {
    const { send } = response;
    response.send = (body: unknown) => (setAll(response, headers), send.call(response, body));
    next();
  });
};
const lifetimesOf = ({ headers }: Reply) => Object.keys(FOR_AN_HOUR).flatMap((name) => headers[name] ?? []);

describe.each(PLATFORMS)('as an origin behind a CDN, on %s', (platform) => {
  /** Serves `/` with a handler that is given the request and the response. */
  function withResponse(options: CacheableOptions, handle: (request: any, response: any) => unknown, setup?: Setup) {
    @Controller()
    class Page {
      @Get()
      @Cacheable(options as any)
      async read(@Req() request: any, @Res({ passthrough: true }) response: any) {
        return handle(request, response);
      }
    }
    return serve(platform, { controllers: [Page], ...setup });
  }

  function plain(options: CacheableOptions, decorator: any, handle: () => unknown, setup?: Setup) {
    @Controller()
    class Page {
      @Get()
      @decorator
      @Cacheable(options as any)
      async read() {
        return handle();
      }
    }
    return serve(platform, { controllers: [Page], ...setup });
  }

  describe('where CORS has set Vary: Origin', () => {
    const configure = (app: any) => {
      app.enableCors({ origin: true });
      app.use((request: any, _: unknown, next: any) => ((request.site = request.headers.origin), next()));
    };
    const siteOf = (request: any) => (request.raw ?? request).site;
    async function expectEachItsOwn({ get, cache }: Awaited<ReturnType<typeof serve>>) {
      const origins = ['https://a.test', 'https://b.test', 'https://a.test', 'https://b.test'];
      for (const origin of origins) expect((await get('/', { origin })).text).toBe(origin);
      expect(cache.stats().loads).toBe(2);
    }

    it.each<[string, (request: any, response: any) => unknown]>([
      ['sets it too', (request, response) => (response.header('Vary', 'Origin'), siteOf(request))],
      [
        'adds it',
        (request, response) => (response.vary?.('origin') ?? response.headers({ vary: 'Origin' }), siteOf(request)),
      ],
      [
        "sets it on Node's response",
        (request, response) => ((response.raw ?? response).setHeader('Vary', 'Origin'), siteOf(request)),
      ],
      ['reads the origin', (request) => request.headers.origin],
    ])('each origin has its own response if the handler %s', async (_, handle) => {
      await expectEachItsOwn(await withResponse(PUBLIC, handle, { configure }));
    });

    it('each origin has its own response if that is an argument, or the handler may read it in a refresh', async () => {
      @Controller()
      class Taken {
        @Get()
        @Cacheable(PUBLIC)
        async read(@Headers('Origin') origin: string) {
          return origin;
        }
      }
      @Controller()
      class Refreshed {
        @Get()
        @Cacheable({ ...PUBLIC, logicalTtl: '1m' })
        async read(@Req() request: any) {
          return siteOf(request);
        }
      }
      for (const type of [Taken, Refreshed])
        await expectEachItsOwn(await serve(platform, { controllers: [type], configure }));
    });

    it('all origins share a response that makes no use of them', async () => {
      const { get } = await withResponse(PUBLIC, (_, response) => (response.header('X-Any', '1'), 'page'), {
        configure,
      });
      await get('/', { origin: 'https://a.test' });
      expect((await get('/', { origin: 'https://b.test' })).cache).toBe('HIT');
    });
  });

  describe('a passing status', () => {
    it('is stored only if the response gives it a lifetime', async () => {
      let [status, headers] = [0, {}];
      const site = await withResponse(PUBLIC, (_, response) => (setAll(response.status(status), headers), 'page'));
      for (status of [201, 202, 302, 303, 307]) {
        const later = [];
        for (headers of [
          {},
          { 'cache-control': 'max-age=0' },
          { 'cache-control': 'max-age=9' },
          { expires: FOR_AN_HOUR.expires },
        ]) {
          await site.cache.clear();
          await site.get('/');
          later.push((await site.get('/')).cache);
        }
        expect(later).toEqual(['MISS', 'MISS', 'HIT', 'HIT']);
      }
    });

    it.each([
      ['@Redirect', Redirect('/away'), {}, 'MISS'],
      ['the result of a @Redirect', Redirect('/away', 301), { statusCode: 307 }, 'MISS'],
      ['@HttpCode', HttpCode(202), {}, 'MISS'],
      ['@Redirect with a lifetime', applyDecorators(Redirect('/away'), declared(FOR_AN_HOUR)), {}, 'HIT'],
    ])('may come from %s', async (_, decorator, result, second) => {
      const { get } = await plain(PUBLIC, decorator, () => result);
      await get('/');
      expect((await get('/')).cache).toBe(second);
    });

    it("is stored for a POST only if it is Nest's own 201", async () => {
      @Controller()
      class Orders {
        @Post('search')
        @Cacheable(PUBLIC)
        async search(@Res({ passthrough: true }) response: any) {
          response.header('X-Total', '0');
        }

        @Post('declared')
        @HttpCode(201)
        @Cacheable({ key: () => 'declared' })
        async declared() {}

        @Post('chosen')
        @Cacheable({ key: () => 'chosen' })
        async chosen(@Res({ passthrough: true }) response: any) {
          response.status(201);
        }
      }
      const { call, cache } = await serve(platform, { controllers: [Orders] });
      const loads = [];
      for (const path of ['/search', '/declared', '/chosen']) {
        for (let count = 0; count < 2; count++) expect((await call('POST', path)).status).toBe(201);
        loads.push(cache.stats().loads);
      }
      expect(loads).toEqual([1, 3, 5]);
    });

    it('with a lifetime is refreshed in the background', async () => {
      let version = 0;
      const decorator = applyDecorators(Redirect(), declared(FOR_AN_HOUR));
      const { get, clock } = await plain({ ...PUBLIC, logicalTtl: '1m' }, decorator, () => ({ url: `/${++version}` }));
      await get('/');
      await clock.advance('90s');
      await get('/');
      expect((await get('/')).headers.location).toBe('/2');
    });

    it('is not served from what an older release has stored', async () => {
      const { get, module } = await plain(PUBLIC, declared({}), () => 'page');
      const notes = { status: 302, headers: [['location', '/away']] };
      await module.get(CacheGuardService).getOrLoad('page', (context: any) => (context.annotate(notes), ''));
      expect(await get('/')).toMatchObject({ status: 200, text: 'page' });
    });
  });

  describe.each<[string, any, Setup]>([
    ['the route', declared(FOR_AN_HOUR), {}],
    ['middleware', declared({}), { configure: middleware(FOR_AN_HOUR) }],
    ['an interceptor', declared({}), { configure: outerInterceptor(FOR_AN_HOUR) }],
    ['a send hook', declared({}), { configure: sendHook(FOR_AN_HOUR) }],
    ['on-headers', declared({}), { configure: headersListener(FOR_AN_HOUR) }],
  ])('under a lifetime from %s', (_, decorator, setup) => {
    const failingAfter = (loads: number) => () => (loads-- > 0 ? 'page' : Promise.reject(new Error('down')));

    it('nobody may keep a refusal', async () => {
      const { get, cache } = await plain(
        { ...PUBLIC, rateLimit: { perSecond: 0.01, burst: 1 } },
        decorator,
        () => 'page',
        setup,
      );
      expect(lifetimesOf(await get('/'))).toEqual(Object.values(FOR_AN_HOUR));
      await cache.delete('page');
      const refusal = await get('/');
      expect([refusal.status, lifetimesOf(refusal)]).toEqual([503, ['no-store']]);
    });

    it.each([{ ttl: '1m', staleIfError: '1h' }, { logicalTtl: '1m' }] as const)(
      'nor a stale value: %j',
      async (options) => {
        const { get, clock } = await plain({ ...PUBLIC, ...options }, decorator, failingAfter(1), setup);
        await get('/');
        await clock.advance('90s');
        const stale = await get('/');
        expect([stale.cache, stale.text, lifetimesOf(stale)]).toEqual(['STALE', 'page', ['no-store']]);
      },
    );

    it("nor a fallback, whether it is the route's or that of an entry which the route reads", async () => {
      const fallback = () => 'fallback';
      const own = await plain({ ...PUBLIC, fallback }, decorator, failingAfter(0), setup);
      const nested = await plain(
        PUBLIC,
        decorator,
        () => nested.cache.getOrLoad('part', failingAfter(0), { fallback }),
        setup,
      );
      for (const reply of [await own.get('/'), await nested.get('/')])
        expect([reply.text, lifetimesOf(reply)]).toEqual(['fallback', ['no-store']]);
    });
  });

  describe('a private route', () => {
    it.each([
      ['public, max-age=60', 'private, max-age=60'],
      ['private="Set-Cookie, X-User", max-age=60', 'private, max-age=60'],
      ['Public, no-cache="Set-Cookie, public"', 'private, no-cache="Set-Cookie, public"'],
    ])('stays private where other code says %s', async (said, sent) => {
      const headers = { 'cache-control': said, 'cdn-cache-control': 'max-age=60' };
      for (const configure of [middleware, outerInterceptor, sendHook, headersListener].map((way) => way(headers))) {
        const { get } = await plain({}, declared({}), () => 'page', { configure });
        const replies = [await get('/'), await get('/')];
        expect(replies.map((reply) => [reply.cache, ...lifetimesOf(reply)])).toEqual([
          ['MISS', sent],
          ['HIT', sent],
        ]);
      }
    });

    it('keeps its 404 private too', async () => {
      for (const configure of [middleware, sendHook, exceptionFilter].map((way) =>
        way({ 'cache-control': 'public' }),
      )) {
        const { get } = await plain({}, declared({}), () => Promise.reject(new NotFoundException()), { configure });
        expect([await get('/'), await get('/')].map(lifetimesOf)).toEqual([['private'], ['private']]);
      }
    });

    it.each([
      ['a lifetime of its own', declared({ 'cache-control': 'max-age=60' })],
      ['@Redirect', Redirect('/away', 301)],
    ])('with %s is not made public by an interceptor', async (_, decorator) => {
      const configure = outerInterceptor({ 'cache-control': 'public' });
      const { get } = await plain({}, decorator, () => ({}), { configure });
      expect([await get('/'), await get('/')].map(lifetimesOf)).toEqual([['private'], ['private']]);
    });

    it('may say public itself', async () => {
      const sites = [
        await plain({}, declared(FOR_AN_HOUR), () => 'page'),
        await withResponse({}, (_, response) => (setAll(response, FOR_AN_HOUR), 'page')),
      ];
      for (const { get } of [...sites, ...sites])
        expect(lifetimesOf(await get('/'))).toEqual(Object.values(FOR_AN_HOUR));
    });
  });

  it.each([{}, FOR_AN_HOUR])("adds the entry's age to the handler's Age", async (lifetime) => {
    const { get, clock } = await withResponse(
      PUBLIC,
      (_, response) => (setAll(response, { ...lifetime, age: '30' }), 'page'),
      { configure: outerInterceptor({}) },
    );
    expect((await get('/')).headers.age).toBe('30');
    await clock.advance('3s');
    expect((await get('/')).headers.age).toBe('33');
  });

  it.each(['private', 'public'] as const)('shows no token from the URL of a %s route', async (scope) => {
    @Controller()
    @UseInterceptors(CacheGuardInterceptor)
    class Links {
      @Get('intercepted')
      intercepted(@Query('t') token: string) {
        return token.length;
      }

      @Get('intercepted/by/:token')
      interceptedPath(@Param('token') token: string) {
        return token.length;
      }

      @Get('one')
      @Cacheable()
      async one(@Query('t') token: string) {
        return token.length;
      }

      @Get('all')
      @Cacheable()
      async all(@Query() query: any) {
        return query.t.length;
      }

      @Get('by/:token')
      @Cacheable()
      async path(@Param() params: any) {
        return params.token.length;
      }
    }
    @Controller({ scope: Scope.REQUEST })
    class PerRequest {
      @Get('scoped')
      @Cacheable()
      async read() {
        return 6;
      }
    }
    const options = { explain: true, defaults: { scope } };
    const { get, cache, logs } = await serve(platform, { controllers: [Links, PerRequest], options });
    const shown: unknown[] = [logs];
    cache.events.subscribe((event) => shown.push(event));
    const paths = ['/intercepted?t=', '/intercepted/by/', '/one?t=', '/all?t=', '/by/', '/scoped?t='];
    for (const path of paths) {
      const replies = [await get(`${path}s3cr3t`), await get(`${path}s3cr3t`), await get(`${path}other`)];
      expect(replies.map((reply) => reply.cache)).toEqual(['MISS', 'HIT', 'MISS']);
      shown.push(replies.map(({ headers }) => headers));
    }
    expect(cache.hotKeys(20).length).toBeGreaterThanOrEqual(paths.length);
    expect(JSON.stringify([shown, cache.hotKeys(20)])).not.toContain('s3cr3t');
  });
});
