import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Header, Headers, Param, ParseIntPipe, Post, Query, Res, Sse } from '@nestjs/common';
import { StreamableFile, UseGuards, UseInterceptors, Version, VersioningType } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Cacheable, CacheEvict, CacheGuardInterceptor, NoCache } from 'nestjs-cache-guard';
import { map, of } from 'rxjs';
import { PLATFORMS, serve, type Setup } from './harness.js';

const APP_WIDE = { provide: APP_INTERCEPTOR, useClass: CacheGuardInterceptor };

describe.each(PLATFORMS)('CacheGuardInterceptor on %s', (platform) => {
  let loads = 0;
  const load = () => ({ load: ++loads });
  const appWide = (controller: any, setup: Setup = {}) => {
    loads = 0;
    return serve(platform, { controllers: [controller], providers: [APP_WIDE], ...setup });
  };

  @Controller()
  class Items {
    @Get('items/:id')
    @UseGuards({ canActivate: (context: any) => context.getArgByIndex(0).headers['user-agent'] !== 'banned' })
    item(@Param('id', ParseIntPipe) _id: number, @Query() _query: object) {
      return load();
    }
  }

  it('caches by path and sorted query, privately, with the cache’s headers', async () => {
    const { get } = await appWide(Items);
    const miss = await get('/items/1?a=1&b=2');
    const hit = await get('/items/1?b=2&a=1');

    expect([miss.cache, hit.cache, hit.text]).toEqual(['MISS', 'HIT', miss.text]);
    expect(hit.headers).toMatchObject({ age: '0', etag: miss.headers.etag, 'cache-control': 'private' });
    expect((await get('/items/1?a=1&b=2', { 'if-none-match': miss.headers.etag! })).status).toBe(304);
    expect((await get('/items/1?a=1&b=2', { authorization: 'other' })).cache).toBe('MISS');
    expect((await get('/items/2?a=1&b=2')).cache).toBe('MISS');
    expect((await get('/items/1?a=1&b=2', { 'user-agent': 'banned' })).status).toBe(403);
    expect([(await get('/items/x')).status, (await get('/items/x')).status]).toEqual([400, 400]);
  });

  it('follows the defaults, their scope included', async () => {
    const { get, clock, logs } = await appWide(Items, { options: { defaults: { scope: 'public', logicalTtl: '1s' } } });
    await get('/items/1', { cookie: 'a' });
    expect((await get('/items/1', { cookie: 'b' })).cache).toBe('HIT');
    await clock.advance('2s');
    expect(await get('/items/1')).toMatchObject({ cache: 'STALE', body: { load: 1 } });
    expect(await get('/items/1')).toMatchObject({ cache: 'HIT', body: { load: 2 } });
    expect(logs).toEqual([]);
  });

  it('works on a route, on a controller, from app.get, and bound at all three at once', async () => {
    @Controller()
    class OnRoute {
      @Get()
      @UseInterceptors(CacheGuardInterceptor)
      read() {
        return load();
      }
    }
    @Controller()
    @UseInterceptors(CacheGuardInterceptor)
    class OnController {
      @Get()
      read() {
        return load();
      }
    }
    @Controller()
    @UseInterceptors(CacheGuardInterceptor)
    class Everywhere extends OnRoute {}
    const configure = (app: any) => app.useGlobalInterceptors(app.get(CacheGuardInterceptor));

    for (const setup of [
      { controllers: [OnRoute] },
      { controllers: [OnController] },
      { controllers: [Everywhere], configure },
    ]) {
      const { get } = await serve(platform, setup);
      const { text } = await get('/');
      expect(await get('/')).toMatchObject({ cache: 'HIT', text });
    }
  });

  it('stores what the interceptors inside it made, and shows the value to those outside', async () => {
    let passes = 0;
    const adds = (name: string) => ({
      intercept: (_context: unknown, next: any) => next.handle().pipe(map((v: any) => ({ ...v, [name]: ++passes }))),
    });
    @Controller()
    class Layered {
      @Get()
      @UseInterceptors(adds('outer'), CacheGuardInterceptor, adds('inner'))
      read() {
        return {};
      }
    }
    const { get } = await serve(platform, { controllers: [Layered] });
    expect([(await get('/')).body, (await get('/')).body]).toEqual([
      { inner: 1, outer: 2 },
      { inner: 1, outer: 3 },
    ]);
  });

  it('loads in the foreground a route that needs its response, whatever the defaults', async () => {
    @Controller()
    class Counted {
      @Get()
      read(@Res({ passthrough: true }) response: any) {
        response.status(203).header('X-Load', `${load().load}`);
        return [];
      }
    }
    const { get, clock, logs } = await appWide(Counted, { options: { defaults: { logicalTtl: '1s' } } });
    await get('/');
    expect(await get('/')).toMatchObject({ status: 203, cache: 'HIT', headers: { 'x-load': '1' } });
    await clock.advance('2s');
    expect(await get('/')).toMatchObject({ status: 203, cache: 'MISS', headers: { 'x-load': '2' } });
    expect(logs).toEqual([]);
  });

  it('keeps apart the versions of one path, and a header that the handler asks for', async () => {
    @Controller()
    class Versioned {
      @Get()
      @Version('1')
      first(@Headers('User-Agent') agent: string) {
        return `first ${agent}`;
      }

      @Get()
      @Version('2')
      second() {
        return 'second';
      }
    }
    const configure = (app: any) => app.enableVersioning({ type: VersioningType.HEADER, header: 'v' });
    const { get } = await appWide(Versioned, { configure, options: { defaults: { scope: 'public' } } });
    const texts = [];
    for (const [v, agent] of ['1a', '1b', '2a']) texts.push((await get('/', { v: v!, 'user-agent': agent! })).text);
    expect(texts).toEqual(['first a', 'first b', 'second']);
  });

  it('leaves a @Cacheable route to its own policy', async () => {
    @Controller()
    class Own {
      @Get()
      @Cacheable({ scope: 'public', key: 'own' })
      async read() {
        return load();
      }
    }
    const { get, cache } = await appWide(Own);
    await get('/');
    expect(await get('/')).toMatchObject({ cache: 'HIT', body: { load: 1 } });
    await cache.delete('own');
    expect((await get('/')).body).toEqual({ load: 2 });
  });

  it('leaves alone what must not be cached', async () => {
    @Controller()
    class Live {
      @Post('post') post() {
        return load();
      }
      @Get('exempt') @NoCache() exempt() {
        return load();
      }
      @Get('health/db') health() {
        return load();
      }
      @Get('metrics') metrics() {
        return load();
      }
      @Get('scrape') @Header('Content-Type', 'text/plain; version=0.0.4') scrape() {
        return `loads ${load().load}`;
      }
      @Get('static') @Header('Cache-Control', 'no-cache, no-store') noStore() {
        return load();
      }
      @Get('evicts') @CacheEvict({ key: 'other' }) async evicts() {
        return load();
      }
      @Get('manual') manual(@Res() response: any) {
        response.send(load());
      }
      @Get('file') file() {
        return new StreamableFile(Readable.from([Buffer.from(`${load().load}`)]));
      }
      @Sse('events') events() {
        return of({ data: load() });
      }

      @Get('dynamic')
      dynamic(@Res({ passthrough: true }) response: any) {
        response.header('Cache-Control', 'no-store');
        return load();
      }
    }
    @Controller('class')
    @NoCache()
    class Exempt {
      @Get() read() {
        return load();
      }
    }
    const { call, logs } = await appWide(Live, { controllers: [Live, Exempt] });
    for (const path of 'post exempt health/db metrics scrape static evicts manual file events dynamic class'.split(
      ' ',
    )) {
      const method = path === 'post' ? 'POST' : 'GET';
      const [first, second] = [await call(method, `/${path}`), await call(method, `/${path}`)];
      expect([path, first.cache, second.cache, second.text === first.text]).toEqual([
        path,
        undefined,
        undefined,
        false,
      ]);
    }
    expect(logs).toEqual([]);
  });
});
