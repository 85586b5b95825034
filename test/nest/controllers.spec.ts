import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Get, Header, HttpCode, Inject, Injectable, Next, Param } from '@nestjs/common';
import { Post, Redirect, Render, Req, Res, SetMetadata, Sse, StreamableFile, UseGuards } from '@nestjs/common';
import { APP_INTERCEPTOR, Reflector, REQUEST } from '@nestjs/core';
import { Cacheable, CacheEvict, CacheGuardInterceptor, NoCache } from 'nestjs-cache-guard';
import { of } from 'rxjs';
import { serveEdge } from '../edge/site.js';
import { PLATFORMS, serve, start, type Reply } from './harness.js';

const PUBLIC = { scope: 'public' } as const;
const CACHED = ['MISS 1', 'HIT 1'];
const UNCACHED = ['- 1', '- 2'];

const summary = ({ cache, text }: Reply) => `${cache ?? '-'} ${text}`;
const twice = async (get: (path: string) => Promise<Reply>, path: string) =>
  [await get(path), await get(path)].map(summary);

/** Answers with the number of times that a route has run. */
class Counting {
  private readonly runs = new Map<string, number>();
  protected count(route: string): number {
    return this.runs.set(route, (this.runs.get(route) ?? 0) + 1).get(route)!;
  }
}

describe.each(PLATFORMS)('@Cacheable on a controller, on %s', (platform) => {
  it.each([
    ['above', () => [Controller('shop'), Cacheable(PUBLIC)]],
    ['below', () => [Cacheable(PUBLIC), Controller('shop')]],
  ])('caches each GET route by itself and by its arguments, %s @Controller', async (_, decorators) => {
    @applyDecorators(...decorators())
    class Shop extends Counting {
      @Get()
      list() {
        return this.count('list');
      }
      @Get(':id')
      async find(@Param('id') id: string) {
        return this.count(`find ${id}`);
      }
      @Get(':id/reviews')
      reviews(@Param('id') id: string) {
        return of(this.count(`reviews ${id}`));
      }
    }
    const { get } = await serve(platform, { controllers: [Shop] });
    for (const path of ['', '/1', '/2', '/1/reviews']) expect(await twice(get, `/shop${path}`)).toEqual(CACHED);
  });

  it('is private by default, with its tags and ttl, and leaves writes alone', async () => {
    @Controller()
    @Cacheable({ ttl: '10s', tags: ['shop'] })
    class Shop extends Counting {
      @Get()
      read() {
        return this.count('read');
      }
      @Post()
      @CacheEvict({ tags: ['shop'] })
      async write() {}
    }
    const { get, call, clock } = await serve(platform, { controllers: [Shop] });
    const as = async (authorization: string) => summary(await get('/', { authorization }));
    expect([await as('a'), await as('b'), await as('a')]).toEqual(['MISS 1', 'MISS 2', 'HIT 1']);
    await call('POST', '/');
    expect(await as('a')).toBe('MISS 3');
    await clock.advance('10s');
    expect(await as('a')).toBe('MISS 4');
  });

  it("yields to a route's own decorator, whose options it does not extend", async () => {
    @Controller()
    @Cacheable({ ...PUBLIC, ttl: '1s' })
    class Shop extends Counting {
      @Get('own')
      @Cacheable({ ttl: '1h' })
      async own() {
        return this.count('own');
      }
      @NoCache()
      @Get('live')
      live() {
        return this.count('live');
      }
      @Get('purge')
      @CacheEvict({ key: 'k' })
      async purge() {
        return this.count('purge');
      }
      @Get('plain')
      plain() {
        return this.count('plain');
      }
    }
    const providers = [{ provide: APP_INTERCEPTOR, useClass: CacheGuardInterceptor }];
    const { get, clock, cache } = await serve(platform, { controllers: [Shop], providers });
    for (const path of ['/live', '/purge']) expect(await twice(get, path)).toEqual(UNCACHED);
    for (const path of ['/own', '/plain']) expect(await twice(get, path)).toEqual(CACHED);
    expect(cache.stats().memory.entries).toBe(2);
    await clock.advance('1s');
    expect([await get('/own'), await get('/plain')].map(summary)).toEqual(['HIT 1', 'MISS 2']);
    expect(summary(await get('/own', { authorization: 'a' }))).toBe('MISS 2');
  });

  it('does not cache a call from other code, so a write sees its own change', async () => {
    @Controller()
    @Cacheable(PUBLIC)
    class Shop extends Counting {
      @Get()
      async read(): Promise<number> {
        return this.count('read');
      }
      @Post()
      write() {
        return this.read();
      }
    }
    const { get, call } = await serve(platform, { controllers: [Shop] });
    expect([await get('/'), await call('POST', '/')].map(summary)).toEqual(['MISS 1', '- 2']);
  });

  it('keeps guards and other metadata, on hits and on inherited routes too', async () => {
    @Injectable()
    class Roles {
      constructor(@Inject(Reflector) private readonly reflector: Reflector) {}
      canActivate(context: any) {
        return context.getArgByIndex(0).headers.role === this.reflector.get('role', context.getHandler());
      }
    }
    class Base extends Counting {
      @Get()
      @UseGuards(Roles)
      @SetMetadata('role', 'admin')
      @HttpCode(203)
      @Header('x-shop', 'open')
      read() {
        return this.count('read');
      }
    }
    @Controller()
    @Cacheable(PUBLIC)
    class Shop extends Base {}
    const { get } = await serve(platform, { controllers: [Shop] });
    await get('/', { role: 'admin' });
    expect(await get('/', { role: 'admin' })).toMatchObject({
      status: 203,
      cache: 'HIT',
      headers: { 'x-shop': 'open' },
    });
    expect((await get('/')).status).toBe(403);
  });

  it('leaves alone the routes that cannot be cached', async () => {
    const file = (count: number) => new StreamableFile(Readable.from([`${count}`]));
    @Controller()
    @Cacheable({ ...PUBLIC, edge: true })
    class Shop extends Counting {
      @Get('own')
      own(@Res() response: any) {
        response.send(`${this.count('own')}`);
      }
      @Get('next')
      next(@Res() response: any, @Next() _next: unknown) {
        response.send(`${this.count('next')}`);
      }
      @Get('file')
      file(): StreamableFile {
        return file(this.count('file'));
      }
      @Get('undeclared')
      async undeclared() {
        return file(this.count('undeclared'));
      }
      @Get('health')
      health() {
        return this.count('health');
      }
      @Sse('events')
      events() {
        return of({ data: `event ${this.count('events')}` });
      }
      @Get('away')
      @Redirect()
      away() {
        return { url: `/${this.count('away')}`, statusCode: 302 };
      }
    }
    const { get } = await serve(platform, { controllers: [Shop] });
    for (const path of ['/own', '/next', '/file', '/health']) expect(await twice(get, path)).toEqual(UNCACHED);
    const files = await Promise.all([1, 2, 3].map(() => get('/undeclared')));
    expect([...files, await get('/undeclared')].map(({ text }) => text).sort()).toEqual(['1', '2', '3', '4']);
    expect((await twice(get, '/events'))[1]).toContain('event 2');
    expect([await get('/away'), await get('/away')].map(({ headers }) => headers.location)).toEqual(['/1', '/2']);
  });

  it('keeps the callers of a request-scoped controller apart', async () => {
    let runs = 0;
    @Controller()
    @Cacheable()
    class Account {
      constructor(@Inject(REQUEST) private readonly request: any) {}
      @Get()
      me() {
        return `${this.request.headers.authorization}${++runs}`;
      }
    }
    const { get } = await serve(platform, { controllers: [Account] });
    const as = async (authorization: string) => summary(await get('/', { authorization }));
    expect([await as('a'), await as('b'), await as('a')]).toEqual(['MISS a1', 'MISS b2', 'HIT a1']);
  });

  it('answers at the edge', async () => {
    @Controller()
    @Cacheable({ ...PUBLIC, edge: true })
    class Shop {
      @Get('a')
      a() {
        return 'a';
      }
      @Get('b')
      @NoCache()
      @UseGuards({ canActivate: () => true })
      b() {
        return 'b';
      }
    }
    const { ways } = await serveEdge(platform, { controllers: [Shop] });
    expect([await ways(3, '/a'), await ways(3, '/b')]).toEqual([[false, false, true], Array(3).fill(false)]);
  });
});

describe('@Cacheable on a controller and inheritance', () => {
  function family() {
    @Controller('base')
    class Base extends Counting {
      @Get('export')
      export(@Res() response: any) {
        response.send('the export');
      }
      @Get(':id')
      async find(@Param('id') _id: string, ...rest: unknown[]) {
        return this.count('find') + 100 * rest.filter(Boolean).length;
      }
    }
    return Base;
  }

  it('leaks neither to the base class nor to a sibling, and keeps the order of the routes', async () => {
    const Base = family();
    @Controller('cached')
    @Cacheable(PUBLIC)
    class Cached extends Base {}
    @Controller('sibling')
    class Sibling extends Base {}
    const { get } = await serve('express', { controllers: [Cached, Base, Sibling] });
    expect(await twice(get, '/cached/1')).toEqual(CACHED);
    for (const path of ['/base/1', '/sibling/1']) expect(await twice(get, path)).toEqual(UNCACHED);
    expect((await get('/cached/export')).text).toBe('the export');
  });

  it.each(['first', 'last'])('is inherited until a subclass says otherwise, with the base listed %s', async (place) => {
    const Base = family();
    Cacheable({ ...PUBLIC, ttl: '1s' })(Base);
    @Controller('heir')
    class Heir extends Base {
      @Get('added')
      added() {
        return this.count('added');
      }
    }
    @Controller('longer')
    @Cacheable({ ...PUBLIC, ttl: '1h' })
    class Longer extends Base {}
    @Controller('live')
    @NoCache()
    class Live extends Base {}
    @Controller('again')
    @Cacheable(PUBLIC)
    class Again extends Live {}
    @Controller('override')
    class Override extends Base {
      @Get(':id')
      @NoCache()
      override find(@Param('id') id: string) {
        return super.find(id);
      }
    }
    const heirs = [Heir, Longer, Live, Again, Override];
    const { get, clock } = await serve('express', {
      controllers: place === 'first' ? [Base, ...heirs] : [...heirs, Base],
    });
    for (const path of ['/base/1', '/heir/1', '/heir/added', '/longer/1', '/again/1']) {
      expect(await twice(get, path)).toEqual(CACHED);
    }
    for (const path of ['/live/1', '/override/1']) expect(await twice(get, path)).toEqual(UNCACHED);
    await clock.advance('1s');
    expect([await get('/heir/1'), await get('/longer/1')].map(summary)).toEqual(['MISS 2', 'HIT 1']);
  });

  it('leaves an inherited route its own decorator, and takes over one that is declared anew', async () => {
    class Base extends Counting {
      @Get('kept')
      @Cacheable({ ...PUBLIC, ttl: '1h' })
      kept() {
        return this.count('kept');
      }
      @Get('anew')
      @Cacheable({ ...PUBLIC, ttl: '1h' })
      anew() {
        return 0;
      }
    }
    @Controller()
    @Cacheable({ ...PUBLIC, ttl: '1s' })
    class Shop extends Base {
      @Get('anew')
      override anew() {
        return this.count('anew');
      }
    }
    const { get, clock } = await serve('express', { controllers: [Shop] });
    for (const path of ['/kept', '/anew']) expect(await twice(get, path)).toEqual(CACHED);
    await clock.advance('1s');
    expect([await get('/kept'), await get('/anew')].map(summary)).toEqual(['HIT 1', 'MISS 2']);
  });
});

describe('@Cacheable on a controller', () => {
  it('gives each of two apps its own cache, also once the other has closed', async () => {
    @Controller()
    @Cacheable(PUBLIC)
    class Shop extends Counting {
      @Get()
      read() {
        return this.count('read');
      }
    }
    const [a, b] = [await serve('express', { controllers: [Shop] }), await serve('fastify', { controllers: [Shop] })];
    expect([await twice(a.get, '/'), await twice(b.get, '/')]).toEqual([CACHED, CACHED]);
    await a.app.close();
    expect(summary(await b.get('/'))).toBe('HIT 1');
    expect(await twice((await serve('express', { controllers: [Shop] })).get, '/')).toEqual(CACHED);
    expect(new Shop().read()).toBe(1);
  });

  it('caches what a template is given, and renders it each time', async () => {
    @Controller()
    @Cacheable(PUBLIC)
    class Pages extends Counting {
      @Get()
      @Render('home')
      home() {
        return { count: this.count('home') };
      }
    }
    let renders = 0;
    class View {
      path = 'home';
      render = ({ count }: any, done: any) => done(null, `${count} in render ${++renders}`);
    }
    const { get } = await serve('express', { controllers: [Pages], configure: (app) => app.set('view', View) });
    expect(await twice(get, '/')).toEqual(['MISS 1 in render 1', 'HIT 1 in render 2']);
  });

  it.each<[string, object, RegExp]>([
    ['a fixed key', { key: 'all' }, /"key" of @Cacheable on Shop.*share keys/],
    ['a key function', { key: (id: string) => id }, /"key" of @Cacheable on Shop.*share keys/],
    ['warm', { ...PUBLIC, warm: () => [] }, /"warm" of @Cacheable on Shop.*one route/],
    ['bloom', { bloom: { name: 'ids' } }, /"bloom" of @Cacheable on Shop.*one route/],
    ['a bad option', { ttl: 'soon' }, /"ttl" of @Cacheable on Shop is 'soon'/],
    ['edge, where a route has a guard', { ...PUBLIC, edge: true, when: () => true }, /class of Shop.me/],
    ['a public route that takes the request', PUBLIC, /class of Shop.me: a request.*of its own, or @NoCache/],
  ])('stops start-up over %s', async (name, options, message) => {
    @Controller()
    @Cacheable(options)
    class Shop {
      @Get()
      @UseGuards({ canActivate: () => false })
      me(_request: unknown) {}
    }
    if (name.includes('request')) Req()(Shop.prototype, 'me', 0);
    for (let app = 0; app < 2; app++) await expect(serve('express', { controllers: [Shop] })).rejects.toThrow(message);
  });

  it('stops start-up on a class that is not a controller, however it is provided', async () => {
    @Injectable()
    @Cacheable()
    class Catalog {}
    for (const provider of [Catalog, { provide: 'catalog', useFactory: () => new Catalog() }]) {
      await expect(start({ providers: [provider] })).rejects.toThrow(
        'Catalog is not a controller. Put it on the methods',
      );
    }
  });

  it('is refused twice on one class', () => {
    expect(() => applyDecorators(Cacheable(), Cacheable())(class Shop {})).toThrow('Shop: the class has it twice');
  });

  it('says so if it caches no route', async () => {
    @Controller('metrics')
    @Cacheable()
    class Figures {
      @Get()
      read() {}
    }
    const { logs } = await serve('express', { controllers: [Figures] });
    expect(logs).toEqual([expect.stringContaining('@Cacheable on Figures caches nothing')]);
  });
});
