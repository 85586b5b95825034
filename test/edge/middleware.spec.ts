import { gunzipSync, brotliDecompressSync } from 'node:zlib';
import fastifyCompress from '@fastify/compress';
import fastifyCookie from '@fastify/cookie';
import fastifyHelmet from '@fastify/helmet';
import fastifyRateLimit from '@fastify/rate-limit';
import fastifySession from '@fastify/session';
import { describe, expect, it } from '@jest/globals';
import { ClassSerializerInterceptor, Controller, Get, HttpException, UseInterceptors } from '@nestjs/common';
import { Exclude } from 'class-transformer';
import compression from 'compression';
import { rateLimit } from 'express-rate-limit';
import session from 'express-session';
import helmet from 'helmet';
import { Cacheable } from 'nestjs-cache-guard';
import { map } from 'rxjs';
import { PLATFORMS } from '../nest/harness.js';
import { EDGE, isFromEdge, items, serveEdge } from './site.js';

const SESSION = { secret: 'a secret of at least thirty-two characters', cookie: { secure: false } };

const USE = {
  express: {
    compression: (app: any) => app.use(compression()),
    helmet: (app: any) => app.use(helmet()),
    rateLimit: (app: any, limit: number) => app.use(rateLimit({ limit, standardHeaders: 'draft-8' })),
    session: (app: any, saveUninitialized: boolean) =>
      app.use(session({ ...SESSION, saveUninitialized, resave: false })),
  },
  fastify: {
    compression: (app: any) => app.register(fastifyCompress),
    helmet: (app: any) => app.register(fastifyHelmet),
    rateLimit: (app: any, max: number) =>
      app.register(fastifyRateLimit, { max, errorResponseBuilder: () => new HttpException('Slow down', 429) }),
    async session(app: any, saveUninitialized: boolean) {
      await app.register(fastifyCookie);
      await app.register(fastifySession, { ...SESSION, saveUninitialized });
    },
  },
};

/** Adds an interceptor that may change the body and the response. */
const intercept = (change: (body: any, response: any) => unknown) => (app: any) =>
  app.useGlobalInterceptors({
    intercept: (context: any, next: any) =>
      next.handle().pipe(map((body) => change(body, context.switchToHttp().getResponse()))),
  });

const setting = (name: string, value: () => string) =>
  intercept((body, response) => (response.header(name, value()), body));

describe.each(PLATFORMS)('the edge and the rest of the app, on %s', (platform) => {
  const use = USE[platform];

  it('keeps each encoding of compression middleware', async () => {
    const { source, controllers } = items();
    source.text = Array.from({ length: 40_000 }, (_, n) => (n * n).toString(36)).join();
    const { warm } = await serveEdge(platform, { controllers, configure: use.compression });
    const plain = (await warm('/items/1')).kept;
    expect(plain.body.text).toBe(source.text);
    for (const [encoding, decode] of Object.entries({ gzip: gunzipSync, br: brotliDecompressSync })) {
      const { headers, bytes } = (await warm('/items/1', { 'accept-encoding': encoding })).kept;
      expect(headers).toMatchObject({ 'content-encoding': encoding, 'content-length': `${bytes.length}` });
      expect(decode(bytes).toString()).toBe(plain.text);
    }
  });

  it("keeps helmet's headers, and each origin's CORS headers", async () => {
    const configure = async (app: any) => {
      await use.helmet(app);
      app.enableCors({ origin: ['https://a.test', 'https://b.test'] });
    };
    const { warm } = await serveEdge(platform, { ...items(), configure });
    for (const origin of ['https://a.test', 'https://b.test', 'https://other.test']) {
      const { usual, kept } = await warm('/items/1', { origin });
      expect(kept.headers).toEqual({ ...usual.headers, 'x-request-id': undefined, date: expect.any(String) });
      expect(kept.headers['access-control-allow-origin']).toBe(origin.includes('other') ? undefined : origin);
      expect(kept.headers['x-content-type-options']).toBe('nosniff');
    }
  });

  it('leaves out the headers of rate limiters and timers, and is not counted by a limiter', async () => {
    let ms = 0;
    const configure = async (app: any) => {
      await use.rateLimit(app, 2);
      for (const name of ['Server-Timing', 'X-Response-Time', 'X-Correlation-ID']) setting(name, () => `${ms++}`)(app);
    };
    const { get, warm } = await serveEdge(platform, { ...items({ edge: { ignoreReads: true } }), configure });
    const { usual, kept } = await warm('/items/1');
    expect(usual.headers['x-ratelimit-remaining']).toBe('0');
    expect(Object.keys(kept.headers).filter((name) => /limit|tim|-id/.test(name))).toEqual([]);
    expect([(await get('/items/2')).status, (await get('/items/1')).status]).toEqual([429, 200]);
  });

  it('works beside sessions, unless every visitor is given one', async () => {
    const lazy = await serveEdge(platform, { ...items(), configure: (app) => use.session(app, false) });
    expect((await lazy.ways(4, '/items/1'))[3]).toBe(true);
    const eager = await serveEdge(platform, { ...items(), configure: (app) => use.session(app, true) });
    await eager.expectNeverKept('/items/1');
    expect(eager.logs).toEqual(['@Cacheable on Items.one is not answered at the edge: a response set a cookie.']);
  });

  it('keeps what ClassSerializerInterceptor has made', async () => {
    class User {
      name = 'Ann';
      @Exclude() password = 'secret';
    }

    @Controller()
    @UseInterceptors(ClassSerializerInterceptor)
    class Users {
      @Get('user')
      @Cacheable(EDGE)
      user() {
        return new User();
      }
    }
    const { warm } = await serveEdge(platform, { controllers: [Users] });
    expect((await warm('/user')).kept.body).toEqual({ name: 'Ann' });
  });

  let count = 0;
  it.each([
    ['differed in their body', intercept((body) => ({ ...body, at: count++ }))],
    ['differed in their header "x-nonce"', setting('X-Nonce', () => `secret ${count++}`)],
    ['differed in their status', intercept((body, response) => (response.status(200 + 3 * (count++ % 2)), body))],
    ['said "Cache-Control: private"', setting('Cache-Control', () => 'private')],
    ['said "Cache-Control: no-store"', setting('Cache-Control', () => 'no-store')],
    ['said "Cache-Control: no-cache"', setting('Cache-Control', () => 'max-age=60, No-Cache')],
    ['said "Vary: *"', setting('Vary', () => '*')],
  ])('stays off the route, and says so once, if responses %s', async (reason, configure) => {
    const { expectNeverKept, logs } = await serveEdge(platform, { ...items(), configure });
    await expectNeverKept('/items/1');
    await expectNeverKept('/items/2');
    expect(logs).toEqual([expect.stringContaining(`${reason}.`)]);
  });

  it('stays off a route whose middleware says no-store', async () => {
    const configure = (app: any) =>
      app.use((_: unknown, response: any, next: any) => (response.setHeader('Cache-Control', 'no-store'), next()));
    const { expectNeverKept, get } = await serveEdge(platform, { ...items(), configure });
    await expectNeverKept('/items/1');
    expect((await get('/items/1')).cache).toBe('HIT');
  });

  it('stops answering all of a route once one of its URLs has differed', async () => {
    const configure = intercept((body) => (body.id === '2' ? { at: count++ } : body));
    const { warm, expectNeverKept } = await serveEdge(platform, { ...items(), configure });
    await warm('/items/1');
    await expectNeverKept('/items/2');
    await expectNeverKept('/items/1');
  });

  it.each([202, 206, 302, 403, 503])('does not keep a %i that an interceptor makes of a hit', async (status) => {
    const configure = intercept((body, response) => (response.status(status), body));
    const { expectNeverKept, logs } = await serveEdge(platform, { ...items(), configure });
    await expectNeverKept('/items/1', { range: 'bytes=0-3' });
    expect(logs).toEqual([]);
  });

  it('goes by the URL and headers that arrived, whatever middleware makes of them', async () => {
    const rewrite = (request: any) => {
      request.url = request.originalUrl = `/items/${Number(request.url.split('/')[2]) + 1}`;
      delete request.headers['x-shop'];
    };
    const configure = (app: any) => app.getHttpServer().prependListener('request', rewrite);
    const { get, warm } = await serveEdge(platform, { ...items(), configure });
    expect((await warm('/items/1', { 'x-shop': 'a' })).kept.body.id).toBe('2');
    expect((await get('/items/2', { 'x-shop': 'a' })).body.id).toBe('3');
    expect(isFromEdge(await get('/items/1'))).toBe(false);
  });
});
