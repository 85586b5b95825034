import { describe, expect, it, jest } from '@jest/globals';
import { Controller, Get, Header, HttpCode, NotFoundException, Param, Post, Put, Req, Res } from '@nestjs/common';
import { StreamableFile, UseInterceptors } from '@nestjs/common';
import { Cacheable, CacheGuardInterceptor, CacheGuardService } from 'nestjs-cache-guard';
import { tap } from 'rxjs';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { until } from '../support/until.js';
import { PLATFORMS, serve } from './harness.js';

const options = { defaults: { scope: 'public', ttl: '10m' } } as const;

describe.each(PLATFORMS)('HTTP caching rules on %s', (platform) => {
  describe.each(['@Cacheable', 'the interceptor'])('under %s', (way) => {
    const Cached = (key: string): MethodDecorator =>
      way === '@Cacheable'
        ? (Cacheable({ key: () => key }) as MethodDecorator)
        : UseInterceptors(CacheGuardInterceptor);

    /** `/set` sets the headers and status as it runs; `/declared` has them as decorators. */
    async function saying(name: string, value: string, status = 200, configure?: (app: any) => unknown) {
      let loads = 0;
      @Controller()
      class Says {
        @Get('set')
        @Cached('set')
        async set(@Req() request: any, @Res({ passthrough: true }) response: any) {
          response.status(status).header(name, value);
          return `${request.headers['accept-language']} ${++loads}`;
        }

        @Get('declared')
        @Header(name, value)
        @HttpCode(status)
        @Cached('declared')
        async declared(@Req() request: any) {
          return `${request.headers['accept-language']} ${++loads}`;
        }
      }
      return serve(platform, { controllers: [Says], options, configure });
    }

    it.each(['/set', '/declared'])('keeps one response for each value of what Vary names, at %s', async (path) => {
      const { get } = await saying('Vary', 'Accept-Language');
      const texts = [];
      for (const language of ['en', 'de', 'en', 'de'])
        texts.push((await get(path, { 'accept-language': language })).text);
      expect([...texts, (await get(path)).text]).toEqual(['en 1', 'de 2', 'en 1', 'de 2', 'undefined 3']);
    });

    it('is not split by the Vary of CORS', async () => {
      const { get } = await saying('X-Any', '1', 200, (app) => app.enableCors({ origin: true }));
      await get('/declared', { origin: 'https://a.test' });
      expect(await get('/declared', { origin: 'https://b.test' })).toMatchObject({
        cache: 'HIT',
        headers: { 'access-control-allow-origin': 'https://b.test' },
      });
    });

    it.each<[string, string, number]>([
      ['Vary', '*', 200],
      ['Cache-Control', 'Private, max-age=60', 200],
      ['Cache-Control', 'no-store', 200],
      ['Cache-Control', 'no-cache', 200],
      ['Content-Range', 'items 0-1/9', 206],
    ])('does not share a response with %s: %s', async (name, value, status) => {
      const { get, cache } = await saying(name, value, status);
      for (const path of ['/set', '/declared']) expect((await get(path)).text).not.toBe((await get(path)).text);
      expect(cache.stats().memory.entries).toBe(0);
    });

    it('sends no Age that would use up the route’s own max-age', async () => {
      const { get, clock } = await saying('Cache-Control', 'max-age=60');
      for (const path of ['/set', '/declared']) {
        await get(path);
        await clock.advance('2m');
        const { cache, headers } = await get(path);
        expect([cache, headers['cache-control'], headers.age]).toEqual(['HIT', 'max-age=60', undefined]);
      }
    });

    it('gives a 304 no Content-Length but the body’s', async () => {
      @Controller()
      class Page {
        @Get()
        @Cached('page')
        async read() {
          return { text: 'page' };
        }
      }
      const { get, call, cache } = await serve(platform, { controllers: [Page], options });
      const { headers, text } = await get('/');
      for (const method of ['GET', 'HEAD']) {
        await cache.clear();
        for (const status of ['MISS', 'HIT']) {
          const reply = await call(method, '/', { 'if-none-match': headers.etag! });
          expect(reply).toMatchObject({ status: 304, cache: status, text: '' });
          expect([undefined, `${text.length}`]).toContain(reply.headers['content-length']);
        }
      }
    });
  });

  it('drops Age for a max-age that an outer interceptor sets', async () => {
    const late = {
      intercept: (context: any, next: any) =>
        next.handle().pipe(tap(() => context.getArgByIndex(1).header('Cache-Control', 'max-age=60'))),
    };
    @Controller()
    class Page {
      @Get()
      @UseInterceptors(late)
      @Cacheable()
      async read() {
        return 'page';
      }
    }
    const { get } = await serve(platform, { controllers: [Page], options });
    expect((await get('/')).headers.age).toBeUndefined();
  });

  it.each([
    { headers: [['vary', 'Accept-Language']] },
    { headers: [['cache-control', 'private']] },
    { status: 206, headers: [] },
  ])('does not serve what an older release stored for all with %j', async (notes) => {
    @Controller()
    class Page {
      @Get()
      @Cacheable({ key: 'page' })
      async read() {
        return 'own';
      }
    }
    const { get, module } = await serve(platform, { controllers: [Page], options });
    await module.get(CacheGuardService).getOrLoad('page', (context: any) => (context.annotate(notes), 'another’s'));
    expect((await get('/')).text).toBe('own');
  });

  it('keeps a temporary status out of the interceptor’s cache', async () => {
    @Controller()
    @UseInterceptors(CacheGuardInterceptor)
    class Jobs {
      @Get(':status')
      read(@Param('status') status: string, @Res({ passthrough: true }) response: any) {
        response.status(Number(status));
      }
    }
    const { get } = await serve(platform, { controllers: [Jobs] });
    const stored = [];
    for (const status of [200, 202, 204, 301, 302, 307]) {
      await get(`/${status}`);
      if ((await get(`/${status}`)).cache === 'HIT') stored.push(status);
    }
    expect(stored).toEqual([200, 204, 301]);
  });

  it.each([
    [{ expires: '0' }, undefined],
    [{ expires: 'Thu, 01 Jan 1970 00:00:00 GMT' }, undefined],
    [{ expires: 'Fri, 01 Jan 2100 00:00:00 GMT' }, 'HIT'],
    [{ expires: '0', 'cache-control': 'max-age=60' }, 'HIT'],
  ])('has the interceptor obey %j', async (headers, status) => {
    @Controller()
    @UseInterceptors(CacheGuardInterceptor)
    class Page {
      @Get()
      read(@Res({ passthrough: true }) response: any) {
        for (const [name, value] of Object.entries(headers)) response.header(name, value);
        return 'page';
      }
    }
    const { get } = await serve(platform, { controllers: [Page] });
    await get('/');
    expect((await get('/')).cache).toBe(status);
  });

  describe('a write behind the interceptor', () => {
    async function notes() {
      const rows = new Set<string>();
      @Controller('notes')
      @UseInterceptors(CacheGuardInterceptor)
      class Notes {
        @Get(':id')
        read(@Param('id') id: string) {
          if (!rows.has(id)) throw new NotFoundException();
          return id;
        }

        @Post(':id')
        create(@Param('id') id: string) {
          if (id === 'refused') throw new NotFoundException();
          rows.add(id);
        }

        @Post()
        add(@Res({ passthrough: true }) response: any) {
          rows.add('new');
          response.header('Location', '/notes/new');
        }

        @Put(':id')
        late(@Param('id') id: string, @Res() response: any) {
          setImmediate(() => (rows.add(id), response.send('')));
        }
      }
      return serve(platform, { controllers: [Notes], options: { defaults: { tags: ['all'] } } });
    }

    it('invalidates its path, with any query and for every caller, and no other', async () => {
      const { get, call, cache } = await notes();
      const read = async () => [(await get('/notes/a')).status, (await get('/notes/%61?x=1', { cookie: 'b' })).status];
      await get('/notes/refused');
      expect(await read()).toEqual([404, 404]);
      await call('POST', '/notes/a?y=2');
      await call('POST', '/notes/refused');
      expect(await read()).toEqual([200, 200]);
      expect((await get('/notes/refused')).cache).toBe('HIT');
      await cache.invalidateTags('all');
      expect((await get('/notes/a')).cache).toBe('MISS');
    });

    it('does not publish its path, which may hold a token', async () => {
      const { call, cache } = await notes();
      const events: unknown[] = [];
      cache.events.subscribe((event) => events.push(event));
      await call('POST', '/notes/secret');
      expect(events).toEqual([expect.objectContaining({ type: 'invalidation' })]);
      expect(JSON.stringify(events)).not.toContain('secret');
    });

    it('does not hold back a stream, whose errors nobody would hear meanwhile', async () => {
      @Controller()
      @UseInterceptors(CacheGuardInterceptor)
      class Reports {
        @Post()
        create() {
          return new StreamableFile(Buffer.from('report'));
        }
      }
      const { call, module } = await serve(platform, { controllers: [Reports] });
      const invalidate = jest.spyOn(module.get(Cache), 'invalidate').mockReturnValue(new Promise(() => {}));
      expect((await call('POST', '/', {}, undefined, AbortSignal.timeout(5000))).text).toBe('report');
      expect(invalidate.mock.calls[0]).toEqual(['tag', [expect.any(String)]]);
    });

    it('invalidates its Location', async () => {
      const { get, call } = await notes();
      await get('/notes/new');
      await call('POST', '/notes');
      expect((await get('/notes/new')).status).toBe(200);
    });

    it('invalidates after a response that the handler sends later', async () => {
      const { get, call } = await notes();
      await get('/notes/a');
      await call('PUT', '/notes/a');
      await until(async () => (await get('/notes/a')).status === 200);
    });
  });
});
