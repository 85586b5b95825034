import fastifyCookie from '@fastify/cookie';
import fastifySession from '@fastify/session';
import { describe, expect, it } from '@jest/globals';
import {
  Controller,
  createParamDecorator,
  Get,
  Inject,
  Injectable,
  Ip,
  NotFoundException,
  Param,
  Post,
} from '@nestjs/common';
import { Query, Req, Scope, Session, UseGuards, UseInterceptors } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import expressSession from 'express-session';
import { Cacheable, CacheableMany, CacheGuardInterceptor, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { ClsModule, ClsServiceManager, CLS_REQ } from 'nestjs-cls';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { gate, PLATFORMS, serve, type Setup } from './harness.js';

type Headers = Record<string, string>;
const secret = 'a secret that has at least 32 characters';
const WAYS = ['@Cacheable', 'the interceptor'] as const;

describe.each(PLATFORMS.flatMap((platform) => WAYS.map((way) => [way, platform] as const)))(
  'a private route under %s on %s',
  (way, platform) => {
    const Cached = (options = {}): MethodDecorator =>
      way === '@Cacheable' ? (Cacheable(options) as MethodDecorator) : UseInterceptors(CacheGuardInterceptor);

    /** A route that answers from its request. A guard first calls `attach`. */
    async function answering(answer: (request: any) => unknown, setup: Setup = {}, attach = (_request: any) => {}) {
      @Controller()
      @UseGuards({ canActivate: (context: any) => (attach(context.getArgByIndex(0)), true) })
      class Me {
        @Get()
        @Cached()
        async me(@Req() request: any) {
          return { answer: await answer(request) };
        }
      }
      return serve(platform, { controllers: [Me], ...setup });
    }

    async function blind(options?: CacheGuardModuleOptions) {
      @Controller()
      class Blind {
        @Get()
        @Cached()
        async list(@Query('page') page?: string) {
          return { page };
        }
      }
      const server = await serve(platform, { controllers: [Blind], options });
      const hits = async (request: (n: number) => [string, Headers?]) => {
        let count = 0;
        for (let n = 0; n < 20; n++) if ((await server.get(...request(n))).cache === 'HIT') count++;
        return count;
      };
      return { ...server, hits };
    }

    async function withSessions() {
      @Controller()
      class Account {
        @Post('as/:name')
        signIn(@Param('name') name: string, @Session() session: any) {
          session.name = name === 'nobody' ? undefined : name;
        }

        @Get('me')
        @Cached()
        async me(@Session() session: any) {
          return session.name ?? 'nobody';
        }

        @Get('leave')
        @Cached()
        async leave(@Session() session: any) {
          session.name = undefined;
        }

        @Get('id')
        @Cached()
        async id(@Req() { session }: any) {
          return session.id ?? session.sessionId;
        }
      }
      const settings = { secret, saveUninitialized: false, cookie: { secure: false, maxAge: 60_000 } };
      const configure = async (app: any) => {
        if (platform === 'express') return app.use(expressSession({ ...settings, resave: false }));
        await app.register(fastifyCookie);
        await app.register(fastifySession, settings);
      };
      const server = await serve(platform, { controllers: [Account], configure });
      const cookie = (await server.call('POST', '/as/ann')).headers['set-cookie']![0]!.split(';')[0]!;
      return { ...server, cookie };
    }

    it('follows the session under one cookie', async () => {
      const { get, call, cookie } = await withSessions();
      for (const name of ['ann', 'bob', 'nobody']) {
        await call('POST', `/as/${name}`, { cookie });
        expect(await get('/me', { cookie })).toMatchObject({ text: name, cache: 'MISS' });
        expect(await get('/me', { cookie })).toMatchObject({ text: name, cache: 'HIT' });
      }
    });

    it('never skips a handler that changes the session', async () => {
      const { get, call, cookie } = await withSessions();
      for (let round = 0; round < 2; round++) {
        await call('POST', '/as/ann', { cookie });
        await get('/leave', { cookie });
        expect((await get('/me', { cookie })).text).toBe('nobody');
      }
    });

    it('shares among new sessions, unless the handler reads their id', async () => {
      const { get } = await withSessions();
      expect([(await get('/me')).cache, (await get('/me')).cache]).toEqual(['MISS', 'HIT']);
      expect((await get('/id')).text).not.toBe((await get('/id')).text);
    });

    const trustProxy = (app: any) => platform === 'express' && app.set('trust proxy', true);
    const header = (name: string) => (value: string) => ({ [name]: value });
    it.each<[string, (request: any) => unknown, (value: string) => Headers]>([
      ['the address', (r) => (platform === 'express' ? r.ip : r.headers['x-forwarded-for']), header('x-forwarded-for')],
      [
        'the scheme',
        (r) => (platform === 'express' ? r.protocol : r.headers['x-scheme']),
        (value) => ({ 'x-forwarded-proto': value, 'x-scheme': value }),
      ],
      ['the port', (r) => r.host, (value) => ({ host: `shop.test:${value}` })],
      ['the user agent', (r) => r.headers['user-agent'], header('user-agent')],
      ['the referer', (r) => r.headers.referer, header('referer')],
      ['a request id', (r) => r.headers['x-vercel-id'], header('x-vercel-id')],
      ['an analytics cookie', (r) => r.headers.cookie, (value) => ({ cookie: `_ga=${value}` })],
      ['the raw headers', (r) => (r.raw ?? r).rawHeaders, header('user-agent')],
    ])('keeps callers apart by %s, if the handler reads it', async (_name, answer, headers) => {
      const { get } = await answering(answer, { configure: trustProxy });
      const replies = [];
      for (const value of ['1111', '2222', '1111', '2222']) replies.push(await get('/', headers(value)));
      expect(replies.map(({ cache }) => cache)).toEqual(['MISS', 'MISS', 'HIT', 'HIT']);
      expect(replies.map(({ text }) => /1111|2222/.exec(text)?.[0])).toEqual(['1111', '2222', '1111', '2222']);
    });

    it.each<[string, (request: any) => unknown]>([
      ['by name', (request) => request.headers.referer],
      ['by returning them all', (request) => request.headers],
    ])('notices a read of a header that is absent, %s', async (_name, answer) => {
      const { get } = await answering(answer);
      await get('/');
      expect((await get('/', { referer: 'elsewhere' })).text).toContain('elsewhere');
    });

    it('keeps apart the tracking parameters and parsed cookies that the handler reads', async () => {
      const parse = (request: any) => {
        request.cookies = Object.fromEntries(new URLSearchParams(request.headers.cookie.replaceAll('; ', '&')));
      };
      const { get } = await answering((request) => [request.query.gclid, request.cookies._gid], {}, parse);
      await get('/?gclid=a', { cookie: '_gid=1; _ga=1' });
      expect((await get('/?gclid=b', { cookie: '_gid=1; _ga=1' })).body.answer).toEqual(['b', '1']);
      expect((await get('/?gclid=b', { cookie: '_gid=2; _ga=1' })).body.answer).toEqual(['b', '2']);
      expect((await get('/?gclid=b', { cookie: '_gid=2; _ga=2' })).cache).toBe('HIT');
    });

    it('keeps callers apart by what a guard attached, but not by what the handler leaves unread', async () => {
      let tenant: unknown;
      const attach = (request: any) => Object.assign(request, { seenAt: Math.random() }, tenant && { tenant });
      const { get } = await answering((request) => request.tenant?.id ?? 'none', {}, attach);
      const replies = [];
      for (tenant of [undefined, { id: 'a' }, { id: 'b' }, { id: 'a' }]) replies.push(await get('/'));
      expect(replies.map(({ body, cache }) => `${body.answer} ${cache}`)).toEqual([
        'none MISS',
        'a MISS',
        'b MISS',
        'a HIT',
      ]);
    });

    it('does not cache an answer from something that cannot be compared, and says so once', async () => {
      let calls = 0;
      const { get, logs } = await answering(
        (request) => request.token(),
        {},
        (request) => (request.token = () => ++calls),
      );
      expect([(await get('/')).body.answer, (await get('/')).body.answer]).toEqual([1, 2]);
      expect(logs).toEqual([expect.stringMatching(/Me\.me is not cached: it reads "request\.token"/)]);
    });

    it('gives callers who wait for one load their own answers and errors', async () => {
      for (const agents of [
        ['a', 'b'],
        ['lost', 'b'],
      ]) {
        const load = gate();
        const { get, cache } = await answering(async ({ headers }) => {
          await load.opened;
          if (headers['user-agent'] === 'lost') throw new NotFoundException();
          return headers['user-agent'];
        });
        const first = get('/', { 'user-agent': agents[0]! });
        await until(() => cache.stats().misses === 1);
        const second = get('/', { 'user-agent': 'b' });
        await until(() => cache.stats().coalesced === 1);
        load.open();
        expect([(await first).status, (await second).body]).toEqual([agents[0] === 'a' ? 200 : 404, { answer: 'b' }]);
      }
    });

    it('checks an entry that another instance stored', async () => {
      const redis = await startSingle();
      const options = { redis: redisOption(redis.address) };
      const agent = (request: any) => request.headers['user-agent'];
      const [first, second] = [await answering(agent, { options }), await answering(agent, { options })];
      try {
        await first.get('/', { 'user-agent': 'a' });
        expect((await second.get('/', { 'user-agent': 'b' })).body.answer).toBe('b');
        expect(await second.get('/', { 'user-agent': 'a' })).toMatchObject({ cache: 'HIT', body: { answer: 'a' } });
      } finally {
        await Promise.all([first.app.close(), second.app.close()]);
        await redis.stop();
      }
    });

    it('keeps callers apart after a background refresh', async () => {
      const options = { defaults: { logicalTtl: '1s' } };
      const { get, clock } = await answering((request) => request.headers['user-agent'], { options });
      await get('/', { 'user-agent': 'a' });
      await clock.advance('2s');
      let n = 0;
      await until(async () => (await get('/', { 'user-agent': 'a', 'x-request-id': `${n++}` })).cache === 'HIT');
      expect((await get('/', { 'user-agent': 'b' })).body.answer).toBe('b');
    });

    it('serves a handler that clones its headers', async () => {
      const { get } = await answering((request) => structuredClone(request.headers).referer);
      for (const referer of ['a', 'b']) expect((await get('/', { referer })).body).toEqual({ answer: referer });
    });

    it('caches the 404 of a handler that reads a neutral header', async () => {
      const { get } = await answering(({ headers }) => {
        if (headers.referer === undefined && headers.lost) throw new NotFoundException();
      });
      await get('/');
      for (let round = 0; round < 2; round++) await get('/', { lost: '1' });
      expect(await get('/', { lost: '1' })).toMatchObject({ status: 404, cache: 'HIT' });
    });

    it.each(['/path/me', '/named', '/whole'])('keeps callers apart by what a guard rewrote, at %s', async (path) => {
      const rewrite = (request: any) => {
        const place = request.headers['x-real-ip'];
        if (request.params.place) request.params.place = place;
        else Object.defineProperty(request, 'query', { value: { place }, configurable: true });
      };
      @Controller()
      @UseGuards({ canActivate: (context: any) => (rewrite(context.getArgByIndex(0)), true) })
      class Near {
        @Get('path/:place')
        @Cached()
        async path(@Param('place') place: string) {
          return place;
        }

        @Get('named')
        @Cached()
        async named(@Query('place') place: string) {
          return place;
        }

        @Get('whole')
        @Cached()
        async whole(@Req() request: any) {
          return request.query.place;
        }
      }
      const { get } = await serve(platform, { controllers: [Near] });
      const replies = [];
      for (const place of ['a', 'b', 'a']) replies.push(await get(path, { 'x-real-ip': place }));
      expect(replies.map(({ text, cache }) => `${text} ${cache}`)).toEqual(['a MISS', 'b MISS', 'a HIT']);
    });

    it('goes on hitting after one request has read its id', async () => {
      const { get } = await answering(({ headers }) => {
        if (headers.lost) throw new NotFoundException(`Quote ${headers['x-request-id']}`);
        return 'found';
      });
      await get('/', { 'x-request-id': 'first' });
      await get('/', { 'x-request-id': 'second', lost: '1' });
      await get('/', { 'x-request-id': 'third' });
      expect((await get('/', { 'x-request-id': 'fourth' })).cache).toBe('HIT');
      expect((await get('/', { 'x-request-id': 'fifth', lost: '1' })).body.message).toBe('Quote fifth');
    });

    it('leaves the request as it found it', async () => {
      let seen: any;
      let before: unknown;
      const shape = (request: any) => Object.getOwnPropertyDescriptor(request, 'tenant');
      const { get } = await answering(
        (request) => request.tenant,
        {},
        (request) => {
          seen = Object.assign(request, { tenant: 'a' });
          before = shape(request);
        },
      );
      await get('/');
      expect([shape(seen), Object.hasOwn(seen, 'ip')]).toEqual([before, false]);
    });

    it('sees what parameter decorators, constructors and ambient context read', async () => {
      const Agent = createParamDecorator((_data, context) => context.getArgByIndex(0).headers['user-agent']);
      @Controller()
      class Indirect {
        @Get('decorator')
        @Cached({ key: () => 'decorator' })
        async decorator(@Agent() agent: string, @Ip() _ip: string) {
          return agent;
        }

        @Get('ambient')
        @Cached()
        async ambient() {
          return ClsServiceManager.getClsService().get<any>(CLS_REQ).headers['user-agent'];
        }
      }
      @Controller({ path: 'built', scope: Scope.REQUEST })
      class Built {
        private readonly agent: string;
        constructor(@Inject(REQUEST) request: any) {
          this.agent = request.headers['user-agent'];
        }

        @Get()
        @Cached()
        async read() {
          return this.agent;
        }
      }
      const imports = [ClsModule.forRoot({ middleware: { mount: true } })];
      const { get } = await serve(platform, { imports, controllers: [Indirect, Built] });
      for (const path of ['/decorator', '/ambient', '/built']) {
        for (const [text, cache] of [
          ['a', 'MISS'],
          ['b', 'MISS'],
          ['a', 'HIT'],
        ]) {
          expect({ path, ...(await get(path, { 'user-agent': text! })) }).toMatchObject({ path, text, cache });
        }
      }
    });

    it('hits behind proxies, with analytics cookies and with tracking parameters', async () => {
      const names =
        `cloudfront-viewer-address x-vercel-id fly-request-id x-arr-log-id x-kong-request-id x-varnish rndr-id
        x-railway-request-id`.split(/\s+/);
      const request = (n: number): [string, Headers] => [
        `/?gclid=${n}&page=1&utm_source=${n}`,
        { ...Object.fromEntries(names.map((name) => [name, `${n}`])), cookie: `_ga_XYZ=${n}; sid=1; AWSALB=${n}` },
      ];
      const { hits, get, logs } = await blind();
      expect([await hits(request), logs]).toEqual([19, []]);
      expect((await get('/?page=1', { cookie: 'sid=1' })).cache).toBe('HIT');
      expect((await get('/?page=1', { cookie: 'sid=2' })).cache).toBe('MISS');

      const seeing = await answering(({ user, headers }) => [user, headers.authorization]);
      await seeing.get(...request(1));
      expect((await seeing.get(...request(2))).cache).toBe('HIT');
    });

    it('takes more names and prefixes from `ignore`', async () => {
      const { hits } = await blind({ ignore: { headers: ['X-Edge-*'], cookies: ['visit'], query: ['cb'] } });
      expect(await hits((n) => [`/?cb=${n}`, { 'x-edge-id': `${n}`, cookie: `visit=${n}` }])).toBe(19);
    });

    it.each<[string, (n: number) => Headers]>([
      ['header "x-hop"', (n) => ({ 'x-hop': `secret-${n}` })],
      ['cookie "hop"', (n) => ({ cookie: `hop=secret-${n}` })],
    ])('names the %s that splits every request, and stops filling the cache', async (name, headers) => {
      const { hits, get, cache, logs } = await blind();
      await hits((n) => ['/', headers(n)]);
      const { entries } = cache.stats().memory;
      await hits((n) => ['/', headers(n + 20)]);
      expect([entries < 10, cache.stats().memory.entries]).toEqual([true, entries]);
      expect(logs.filter((line) => line.includes(name) && line.includes('has stopped storing'))).toHaveLength(1);
      expect(logs.join()).not.toContain('secret');

      await get('/', headers(39));
      expect((await get('/', headers(39))).cache).toBe('HIT');
    });

    it('goes on storing for any number of callers', async () => {
      const { hits } = await blind();
      const request = (n: number): [string, Headers] => ['/', { authorization: `${n}`, 'x-device': `${n}` }];
      expect([await hits(request), await hits(request)]).toEqual([0, 20]);
    });

    it('does not advise dropping the header that splits it', async () => {
      const { get, logs } = await blind();
      for (const language of ['en', 'de']) await get('/', { 'accept-language': language });
      expect(logs).toEqual([expect.stringMatching(/"accept-language".*anything else that the response depends on/)]);
      expect(logs.join()).not.toContain("'public'");
    });
  },
);

describe.each(PLATFORMS)('a private request-scoped provider on %s', (platform) => {
  it('keeps callers apart by what it reads, also in a batch and beneath a cached route', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Origins {
      constructor(@Inject(REQUEST) private readonly request: any) {}

      @Cacheable({ scope: 'private' })
      async one() {
        return this.request.headers['x-real-ip'];
      }

      @CacheableMany({ scope: 'private' })
      async many(ids: number[]) {
        return new Map(ids.map((id) => [id, this.request.headers['x-client-ip']]));
      }
    }
    @Controller()
    class Page {
      constructor(private readonly origins: Origins) {}

      @Get()
      @Cacheable()
      async read() {
        return `${await this.origins.one()}${(await this.origins.many([1])).get(1)}`;
      }
    }
    const { get } = await serve(platform, { controllers: [Page], providers: [Origins] });
    const read = (text: string) => get('/', { 'x-real-ip': text[0]!, 'x-client-ip': text[1]! });
    for (const text of ['ax', 'ay', 'bx', 'by', 'ax', 'ay']) expect((await read(text)).text).toBe(text);
    expect((await read('ay')).cache).toBe('HIT');
  });
});
