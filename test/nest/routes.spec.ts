import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import {
  Body,
  Controller,
  Get,
  Header,
  Headers,
  HttpCode,
  NotFoundException,
  Param,
  ParseIntPipe,
} from '@nestjs/common';
import { Patch, Post, Query, Redirect, Req, Res, SetMetadata, StreamableFile, UseGuards } from '@nestjs/common';
import { createParamDecorator, Inject, Scope } from '@nestjs/common';
import { Reflector, REQUEST } from '@nestjs/core';
import { ApiOperation, DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { BloomSource, Cacheable, CacheEvict, CachePut } from 'nestjs-cache-guard';
import { map, of, type Observable } from 'rxjs';
import { until } from '../support/until.js';
import { gate, PLATFORMS, serve } from './harness.js';

const PUBLIC = { scope: 'public' } as const;

describe.each(PLATFORMS)('a @Cacheable route on %s', (platform) => {
  async function products() {
    @Controller('products')
    class Products {
      loads = 0;
      name = 'v1';

      @Get(':id')
      @Cacheable({ ...PUBLIC, key: (id) => `product:${id}`, ttl: '1m' })
      async one(@Param('id', ParseIntPipe) id: number) {
        this.loads++;
        if (id === 404) throw new NotFoundException('No such product');
        return { id, name: this.name };
      }

      @Patch(':id')
      @CachePut({ key: (id) => `product:${id}` })
      async rename(@Param('id', ParseIntPipe) id: number, @Body('name') name: string) {
        return { id, name };
      }

      @Post(':id/touch')
      @CacheEvict({ key: (id) => `product:${id}` })
      async touch(@Param('id', ParseIntPipe) _id: number) {
        this.name = 'v2';
      }
    }
    const server = await serve(platform, { controllers: [Products] });
    return { ...server, controller: server.module.get(Products) };
  }

  it('answers a hit as it did the miss, and says how old it is', async () => {
    const { get, clock, controller } = await products();
    const miss = await get('/products/1');
    await clock.advance('7s');
    const hit = await get('/products/1');

    expect([miss.cache, miss.headers.age, hit.cache, hit.headers.age]).toEqual(['MISS', '0', 'HIT', '7']);
    expect(hit.body).toEqual({ id: 1, name: 'v1' });
    expect(miss.headers.etag).toMatch(/^W\/".+"$/);
    const stable = ({ headers }: typeof hit) => ({ ...headers, age: 0, date: 0, 'x-cache': 0 });
    expect(stable(hit)).toEqual(stable(miss));
    expect(hit.headers['cache-control']).toBeUndefined();
    expect(controller.loads).toBe(1);
  });

  it('answers If-None-Match with a 304 until the body changes', async () => {
    const { get, call, cache } = await products();
    const { etag } = (await get('/products/1')).headers;
    // As fetch sends it.
    const held = { 'if-none-match': `"other", ${etag}`, 'cache-control': 'no-cache' };

    expect(await get('/products/1', held)).toMatchObject({ status: 304, text: '', cache: 'HIT', headers: { etag } });
    await cache.clear();
    expect(await get('/products/1', held)).toMatchObject({ status: 304, text: '', cache: 'MISS' });
    expect(await get('/products/1')).toMatchObject({ status: 200, body: { name: 'v1' } });
    await call('POST', '/products/1/touch');
    expect(await get('/products/1', held)).toMatchObject({ status: 200, body: { name: 'v2' } });
  });

  it('shares one entry between HEAD and GET', async () => {
    const { get, call, controller } = await products();
    const head = await call('HEAD', '/products/1');
    const whole = await get('/products/1');
    const again = await call('HEAD', '/products/1');

    expect(whole).toMatchObject({ cache: 'HIT', body: { id: 1 } });
    for (const { text, headers } of [head, again]) {
      expect([text, headers.etag, headers['content-length']]).toEqual(['', whole.headers.etag, `${whole.text.length}`]);
    }
    expect(controller.loads).toBe(1);
  });

  it('does not keep what a handler that sees the request gave for HEAD', async () => {
    @Controller()
    class Report {
      @Get()
      @Cacheable({ ...PUBLIC, key: () => 'report' })
      async report(@Req() request: any) {
        return request.method === 'HEAD' ? '' : 'the report';
      }
    }
    const { get, call } = await serve(platform, { controllers: [Report] });
    await call('HEAD', '/');
    expect((await get('/')).text).toBe('the report');
  });

  it('runs pipes on every request, and makes the key of their output', async () => {
    const { get } = await products();
    await get('/products/1');
    expect((await get('/products/01')).cache).toBe('HIT');
    expect((await get('/products/x')).status).toBe(400);
  });

  it('caches a thrown 404', async () => {
    const { get, controller } = await products();
    const [miss, hit] = [await get('/products/404'), await get('/products/404')];
    expect([miss.status, miss.cache, hit.status, hit.cache]).toEqual([404, 'MISS', 404, 'HIT']);
    expect(hit.body).toEqual(miss.body);
    expect(controller.loads).toBe(1);
  });

  it('shares its key with @CachePut and the service', async () => {
    const { get, call, cache, controller } = await products();
    await call('PATCH', '/products/1', {}, { name: 'put' });
    await cache.set('product:2', { id: 2, name: 'set' });

    expect(await get('/products/1')).toMatchObject({ cache: 'HIT', body: { name: 'put' } });
    expect(await get('/products/2')).toMatchObject({ cache: 'HIT', body: { name: 'set' } });
    expect(controller.loads).toBe(0);
    await get('/products/3');
    expect(await cache.get('product:3')).toEqual({ id: 3, name: 'v1' });
  });

  it('keeps Nest’s decorators working above and below it', async () => {
    const byRole = {
      canActivate: (context: any) =>
        context.switchToHttp().getRequest().headers.role === new Reflector().get('role', context.getHandler()),
    };
    @Controller()
    class Ordered {
      @Cacheable(PUBLIC)
      @Get('above')
      @UseGuards(byRole)
      @SetMetadata('role', 'admin')
      @HttpCode(203)
      @ApiOperation({ summary: 'documented' })
      async above(@Query('q') q: string) {
        return { q };
      }

      @Get('below')
      @UseGuards(byRole)
      @SetMetadata('role', 'admin')
      @HttpCode(203)
      @ApiOperation({ summary: 'documented' })
      @Cacheable(PUBLIC)
      async below(@Query('q') q: string) {
        return { q };
      }
    }
    const { get, app } = await serve(platform, { controllers: [Ordered] });
    const { paths } = SwaggerModule.createDocument(app, new DocumentBuilder().build());

    for (const name of ['above', 'below']) {
      await get(`/${name}?q=1`, { role: 'admin' });
      expect(await get(`/${name}?q=1`, { role: 'admin' })).toMatchObject({ status: 203, cache: 'HIT' });
      expect((await get(`/${name}?q=1`, { role: 'guest' })).status).toBe(403);
      const operation = { operationId: `Ordered_${name}`, summary: 'documented', parameters: [{ name: 'q' }] };
      expect(paths[`/${name}`]!.get).toMatchObject(operation);
    }
  });

  it('makes its default key of the arguments and of the path parameters that are not among them', async () => {
    let shop = '';
    const findShop = { canActivate: (context: any) => !!(shop = context.getArgByIndex(0).params.shop) };
    @Controller('shops/:shop')
    class Shops {
      @Get(':id')
      @UseGuards(findShop)
      @Cacheable(PUBLIC)
      async one(@Param('id') id: string, @Query() query: object, limit = 10) {
        return { shop, id, query, limit };
      }
    }
    const { get, logs } = await serve(platform, { controllers: [Shops] });
    await get('/shops/a/1?x=1&y=2');

    expect(await get('/shops/a/1?y=2&x=1')).toMatchObject({ cache: 'HIT', body: { shop: 'a', limit: 10 } });
    expect((await get('/shops/b/1?x=1&y=2')).body.shop).toBe('b');
    expect((await get('/shops/a/2?x=1&y=2')).body.id).toBe('2');
    expect((await get('/shops/a/1?x=2')).body.query).toEqual({ x: '2' });
    expect(logs).toEqual([]);
  });

  it('keeps a header that is an argument out of its key’s text', async () => {
    @Controller()
    class Tokens {
      @Get()
      @Cacheable(PUBLIC)
      async read(@Headers('authorization') token: string) {
        return token;
      }
    }
    const { get, cache } = await serve(platform, { controllers: [Tokens] });
    for (const authorization of ['secret-a', 'secret-b', 'secret-a']) {
      expect((await get('/', { authorization })).text).toBe(authorization);
    }
    expect(cache.hotKeys(1)).toEqual([{ key: expect.stringMatching(/^Tokens\.read:#[\w-]{43}$/), hits: 1 }]);
  });

  it('keeps apart the URLs of a public request-scoped controller', async () => {
    @Controller({ scope: Scope.REQUEST })
    class Paged {
      constructor(@Inject(REQUEST) private readonly request: any) {}

      @Get()
      @Cacheable(PUBLIC)
      async list() {
        return { page: this.request.query.page };
      }
    }
    const { get } = await serve(platform, { controllers: [Paged] });
    await get('/?page=1');
    expect((await get('/?page=2')).body).toEqual({ page: '2' });
    expect(await get('/?page=1')).toMatchObject({ cache: 'HIT', body: { page: '1' } });
  });

  it('replays the status and headers that its handler set, and never shares a cookie', async () => {
    let visitor = 0;
    @Controller()
    class Partial {
      @Get(':kind')
      @Cacheable({ ...PUBLIC, key: (kind) => kind })
      async part(@Param('kind') kind: string, @Res({ passthrough: true }) response: any) {
        response.status(kind === 'broken' ? 500 : 203).header('X-Total', '50');
        if (kind === 'cookie') response.header('Set-Cookie', `visitor=${++visitor}`);
        return { visitor };
      }
    }
    const { get } = await serve(platform, { controllers: [Partial] });
    await get('/plain');
    expect(await get('/plain')).toMatchObject({ status: 203, cache: 'HIT', headers: { 'x-total': '50' } });

    const replies = [...(await Promise.all([get('/cookie'), get('/cookie')])), await get('/cookie')];
    expect(new Set(replies.map(({ body }) => body.visitor)).size).toBe(3);
    for (const { status, headers, body } of replies) {
      expect([status, headers['x-total'], headers['set-cookie']]).toEqual([203, '50', [`visitor=${body.visitor}`]]);
    }
    await get('/broken');
    expect(await get('/broken')).toMatchObject({ status: 500, cache: 'MISS' });
  });

  it('does not replay what a guard put on an earlier response', async () => {
    let count = 0;
    const stamp = { canActivate: (context: any) => !!context.getArgByIndex(1).header('Set-Cookie', `n=${++count}`) };
    @Controller()
    class Stamped {
      @Get()
      @UseGuards(stamp)
      @Cacheable(PUBLIC)
      async list() {
        return [];
      }
    }
    const { get } = await serve(platform, { controllers: [Stamped] });
    await get('/');
    expect(await get('/')).toMatchObject({ cache: 'HIT', headers: { 'set-cookie': ['n=2'] } });
  });

  it('sends every kind of result as the uncached route does', async () => {
    const long = 'é'.repeat(5000);
    const results: Record<string, unknown> = { text: 'é', long, zero: 0, no: false, nothing: null, none: undefined };
    Object.assign(results, { bytes: Buffer.from([1, 200]), dated: { at: new Date(0) }, large: [long] });
    @Controller()
    class Kinds {
      @Get('plain/:kind')
      plain(@Param('kind') kind: string) {
        return results[kind];
      }

      @Get('cached/:kind')
      @Cacheable(PUBLIC)
      cached(@Param('kind') kind: string) {
        return results[kind];
      }

      @Get('csv')
      @Header('Content-Type', 'text/csv')
      @Cacheable(PUBLIC)
      csv() {
        return 'a,é';
      }
    }
    const { get } = await serve(platform, { controllers: [Kinds] });
    const seen = async (path: string) => {
      const { status, text, headers } = await get(path);
      return [status, text, headers['content-type'], headers['content-length']];
    };
    for (const kind of Object.keys(results)) {
      const expected = await seen(`/plain/${kind}`);
      expect([await seen(`/cached/${kind}`), await seen(`/cached/${kind}`)]).toEqual([expected, expected]);
      expect((await get(`/cached/${kind}`)).cache).toBe('HIT');
    }
    expect(await seen('/csv')).toEqual(await seen('/csv'));
  });

  it('caches the last value of an Observable, and the target of a redirect', async () => {
    @Controller()
    class Others {
      @Get('observed')
      @Cacheable(PUBLIC)
      observed(): Observable<object> {
        return of(1, 2).pipe(map((n) => ({ n })));
      }

      @Get('moved')
      @Redirect('/default', 301)
      @Cacheable(PUBLIC)
      async moved() {
        return { url: '/target' };
      }
    }
    const { get } = await serve(platform, { controllers: [Others] });
    for (const cache of ['MISS', 'HIT']) {
      expect(await get('/observed')).toMatchObject({ cache, body: { n: 2 } });
      expect(await get('/moved')).toMatchObject({ cache, status: 301, headers: { location: '/target' } });
    }
  });

  it('passes a stream through untouched', async () => {
    @Controller()
    class Files {
      @Get()
      @Cacheable(PUBLIC)
      async file() {
        return new StreamableFile(Readable.from([Buffer.from('contents')]));
      }
    }
    const { get } = await serve(platform, { controllers: [Files] });
    const replies = [...(await Promise.all([get('/'), get('/')])), await get('/')];
    for (const reply of replies) expect(reply).toMatchObject({ text: 'contents', cache: undefined });
  });

  it('caches a POST search by its key, and never with a 304', async () => {
    @Controller()
    class Search {
      @Post()
      @Cacheable({ ...PUBLIC, key: (text) => `search:${text}` })
      async search(@Body('text') text: string) {
        return [text];
      }
    }
    const { call } = await serve(platform, { controllers: [Search] });
    const first = await call('POST', '/', {}, { text: 'a' });
    const held = { 'if-none-match': first.headers.etag! };
    expect(await call('POST', '/', held, { text: 'a' })).toMatchObject({ status: 201, cache: 'HIT', body: ['a'] });
    expect((await call('POST', '/', {}, { text: 'b' })).body).toEqual(['b']);
  });

  it('answers STALE at once while one refresh runs after the response has gone', async () => {
    const refresh = gate();
    let version = 0;
    @Controller()
    class Logical {
      @Get()
      @Cacheable({ ...PUBLIC, logicalTtl: '1s' })
      async read() {
        if (++version > 1) await refresh.opened;
        return { version };
      }
    }
    const { get, clock, logs } = await serve(platform, { controllers: [Logical] });
    await get('/');
    await clock.advance('2s');
    for (let round = 0; round < 2; round++) {
      expect(await get('/')).toMatchObject({ cache: 'STALE', body: { version: 1 }, headers: { age: '2' } });
    }
    refresh.open();
    await clock.advance(0);
    expect(await get('/')).toMatchObject({ cache: 'HIT', body: { version: 2 }, headers: { age: '0' } });
    expect(logs).toEqual([]);
  });

  it('is not stored for a refresh if it reaches its response in a way that start-up cannot see', async () => {
    const SetHeader = createParamDecorator(
      (_data, context) => (n: string, v: string) => context.getArgByIndex(1).header(n, v),
    );
    @Controller()
    class Sly {
      @Get()
      @Cacheable({ ...PUBLIC, key: () => 'sly', logicalTtl: '1s' })
      async read(@SetHeader() setHeader: any) {
        setHeader('X-Total', '50');
        return [];
      }
    }
    const { get, clock, logs } = await serve(platform, { controllers: [Sly] });
    for (let round = 0; round < 3; round++) {
      expect(await get('/')).toMatchObject({ cache: 'MISS', headers: { 'x-total': '50' } });
      await clock.advance('2s');
    }
    expect(logs).toEqual([expect.stringMatching(/"Sly\.read" is not cached: .*'mutex'/)]);
  });

  it('finishes a shared load whose first caller has disconnected', async () => {
    const load = gate();
    let loads = 0;
    @Controller()
    class Slow {
      @Get()
      @Cacheable(PUBLIC)
      async read() {
        loads++;
        await load.opened;
        return 'done';
      }
    }
    const { get, call, cache, app } = await serve(platform, { controllers: [Slow] });
    const closed = new Promise((resolve) => app.getHttpServer().once('connection', (s: any) => s.on('close', resolve)));
    const leaving = new AbortController();
    const first = call('GET', '/', {}, undefined, leaving.signal).catch(() => 'gone');
    await until(() => loads === 1);
    const second = get('/');
    await until(() => cache.stats().coalesced === 1);
    leaving.abort();
    await closed;
    load.open();

    expect([await first, (await second).text, loads]).toEqual(['gone', 'done', 1]);
  });

  it('is an ordinary method to other code', async () => {
    @Controller()
    class Composed {
      @Get('name')
      @Cacheable({ scope: 'private' })
      name(@Headers('name') name: string) {
        return { name };
      }

      @Get('item/:id')
      @Cacheable(PUBLIC)
      async item(@Param('id') id: string) {
        return { id };
      }

      @Get('both')
      async both() {
        return [this.name('a').name, this.name('b').name, (await this.item('1')).id];
      }
    }
    const { get } = await serve(platform, { controllers: [Composed] });
    await get('/item/1');
    expect(await get('/both')).toMatchObject({ body: ['a', 'b', '1'], cache: undefined });
  });

  it('leaves a route that overrides it, in another controller, its own parameters', async () => {
    @Controller('parent')
    class Parent {
      @Get()
      @Cacheable(PUBLIC)
      async read(_response?: unknown): Promise<unknown> {
        return 'parent';
      }
    }
    @Controller('manual')
    class Manual extends Parent {
      @Get()
      override async read(@Res() response: any) {
        setImmediate(() => response.send('manual'));
      }
    }
    @Controller('plain')
    class Plain extends Parent {
      @Get()
      override async read(_response?: unknown, word = 'plain') {
        return word;
      }
    }
    @Controller('heir')
    class Heir extends Parent {}
    const { get } = await serve(platform, { controllers: [Parent, Manual, Plain, Heir] });
    for (const name of ['parent', 'manual', 'plain']) expect((await get(`/${name}`)).text).toBe(name);
    expect([(await get('/heir')).cache, (await get('/heir')).cache]).toEqual(['MISS', 'HIT']);
  });

  it('is warm before its first request, and probes the ids that its filter lacks', async () => {
    const loaded: number[] = [];
    @Controller()
    class Catalogue {
      @BloomSource('products', { capacity: 100 })
      ids() {
        return [1, 2];
      }

      @Get(':id')
      @Cacheable({ ...PUBLIC, bloom: { name: 'products' }, warm: () => [[1]] })
      async one(@Param('id', ParseIntPipe) id: number, @Query('view') _view?: string) {
        loaded.push(id);
        return id === 3 ? undefined : { id };
      }
    }
    const { get, cache } = await serve(platform, { controllers: [Catalogue] });
    await until(() => !cache.stats().warming);

    expect(await get('/1')).toMatchObject({ cache: 'HIT', body: { id: 1 } });
    expect((await get('/3')).status).toBe(404);
    expect((await get('/4')).body).toEqual({ id: 4 });
    expect(loaded).toEqual([1, 3, 4]);
  });
});
