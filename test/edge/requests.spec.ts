import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Header, Headers, HttpCode, NotFoundException, Version, VersioningType } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { PLATFORMS } from '../nest/harness.js';
import { EDGE, isFromEdge, items, serveEdge } from './site.js';

const MODIFIED = 'Wed, 01 Jan 2025 00:00:00 GMT';

describe.each(PLATFORMS)('which requests the edge answers, on %s', (platform) => {
  it.each([10, 50_000])('gives the third request what the second got, with %i characters', async (length) => {
    const { source, controllers } = items();
    source.text = 'é€😀'.repeat(length);
    const { warm, cache } = await serveEdge(platform, { controllers });
    const { usual, kept } = await warm('/items/1');
    expect([kept.status, kept.text]).toEqual([200, usual.text]);
    expect(kept.headers).toEqual({ ...usual.headers, 'x-request-id': undefined, date: expect.any(String) });
    expect(cache.stats()).toMatchObject({ misses: 1, memoryHits: 2 });
    expect(cache.hotKeys()).toEqual([{ key: 'item:1', hits: 2 }]);
  });

  it('writes Age and Date anew, and no Age beside a max-age', async () => {
    const plain = await serveEdge(platform, items({}, Header('Date', MODIFIED)));
    await plain.warm('/items/1');
    await plain.clock.advance('7s');
    const reply = await plain.get('/items/1');
    expect([isFromEdge(reply), reply.headers.age]).toEqual([true, '7']);
    expect(Date.parse(reply.headers.date!)).toBeGreaterThan(Date.now() - 60_000);

    const lasting = await serveEdge(platform, items({}, Header('Cache-Control', 'max-age=60')));
    expect((await lasting.warm('/items/1')).kept.headers.age).toBeUndefined();
  });

  it.each([[[]], [[Header('Cache-Control', 'max-age=60')]]])('adds to an Age from upstream', async (lifetime) => {
    const { get, warm, clock } = await serveEdge(platform, items({}, Header('Age', '30'), ...lifetime));
    await get('/items/1');
    await clock.advance('2s');
    expect((await get('/items/1')).headers.age).toBe('32');
    await clock.advance('3s');
    const reply = await get('/items/1');
    expect([isFromEdge(reply), reply.headers.age]).toEqual([true, '35']);
    expect((await warm('/items/2')).kept.headers.age).toBe('30');
  });

  it('turns an old Date into an Age, so that a max-age does not begin again', async () => {
    const date = Header('Date', new Date(Date.now() - 1_000_000).toUTCString());
    const { warm } = await serveEdge(platform, items({}, date, Header('Cache-Control', 'max-age=3600')));
    expect(Number((await warm('/items/1')).kept.headers.age)).toBeGreaterThanOrEqual(1000);
  });

  it('gives 304s and answers HEAD, and learns from neither', async () => {
    const { get, call, warm } = await serveEdge(platform, items());
    const etag = (await get('/items/1?other')).headers.etag!;
    for (let count = 0; count < 3; count++) {
      expect(isFromEdge(await call('HEAD', '/items/1'))).toBe(false);
      expect(isFromEdge(await get('/items/1', { 'if-none-match': etag }))).toBe(false);
    }
    const { kept } = await warm('/items/1');

    for (const held of [etag, `"old", ${etag.slice(2)}`, '*']) {
      const reply = await get('/items/1', { 'if-none-match': held });
      expect([isFromEdge(reply), reply.status, reply.text, reply.headers.etag]).toEqual([true, 304, '', etag]);
      expect(reply.headers).not.toHaveProperty('content-length');
    }
    expect((await get('/items/1', { 'if-none-match': '"old"' })).text).toBe(kept.text);
    expect(isFromEdge(await call('HEAD', '/items/1'))).toBe(false);
    const head = await call('HEAD', '/items/1');
    expect([isFromEdge(head), head.text, head.headers['content-length']]).toEqual([true, '', `${kept.bytes.length}`]);
  });

  it('leaves credentials, bodies, conditions and other methods to the app', async () => {
    const { call, warm, expectNeverKept } = await serveEdge(platform, {
      ...items({}, Header('Last-Modified', MODIFIED)),
      options: { ignore: { headers: ['authorization', 'cookie'] } },
    });
    await warm('/items/1');
    await expectNeverKept('/items/1', { authorization: 'Bearer ann' });
    await expectNeverKept('/items/1', { cookie: '_ga=1; sid=ann' });
    await expectNeverKept('/items/1', { 'if-match': '"old"' });
    await expectNeverKept('/items/1', { 'if-modified-since': MODIFIED });
    expect(isFromEdge(await call('GET', '/items/1', { 'content-length': '2' }, {}))).toBe(false);
    expect((await call('DELETE', '/items/1')).status).toBe(404);
  });

  it('overlooks neutral headers and ignored cookies, and nothing else', async () => {
    const options = { ignore: { headers: ['x-hop'], cookies: ['seen'] } };
    const { get, warm } = await serveEdge(platform, { ...items(), options });
    await warm('/items/1', { 'user-agent': 'w', 'x-hop': '1', cookie: '_gid=1' });
    const noise = {
      'user-agent': 'x',
      traceparent: 'y',
      'x-hop': '3',
      cookie: '_ga=1; seen=2',
      'cache-control': 'no-cache',
    };
    expect(isFromEdge(await get('/items/1', noise))).toBe(true);
    for (const name of [
      'host',
      'accept',
      'accept-encoding',
      'accept-language',
      'x-forwarded-proto',
      'x-tenant',
      'range',
    ]) {
      await warm('/items/1', { [name]: 'other' });
    }
    await warm('/items/1?page=2');
  });

  it('tells requests apart by a neutral header that Vary names or the route takes', async () => {
    @Controller()
    class Pages {
      @Get('taken')
      @Cacheable(EDGE)
      taken(@Headers('User-Agent') agent: string) {
        return { agent };
      }
    }
    const { get, warm } = await serveEdge(platform, {
      controllers: [Pages, ...items({}, Header('Vary', 'User-Agent')).controllers],
    });
    for (const path of ['/taken', '/items/1']) {
      for (const agent of ['a', 'b']) await warm(path, { 'user-agent': agent });
      expect(isFromEdge(await get(path))).toBe(false);
    }
    expect((await get('/taken', { 'user-agent': 'a' })).body).toEqual({ agent: 'a' });
  });

  it.each([
    [{ type: VersioningType.URI }, (v: number) => [`/api/v${v}/page`, {}]],
    [
      { type: VersioningType.HEADER, header: 'Custom-Header' },
      (v: number) => ['/api/page', { 'Custom-Header': `${v}` }],
    ],
    [
      { type: VersioningType.MEDIA_TYPE, key: 'v=' },
      (v: number) => ['/api/page', { accept: `application/json;v=${v}` }],
    ],
  ])('keeps versions apart under a global prefix: %j', async (versioning, request: any) => {
    @Controller('page')
    class Pages {
      @Get()
      @Version('1')
      @Cacheable(EDGE)
      old() {
        return { v: 1 };
      }

      @Get()
      @Version('2')
      @Cacheable(EDGE)
      recent() {
        return { v: 2 };
      }
    }
    const configure = (app: any) => app.setGlobalPrefix('api').enableVersioning(versioning);
    const { get, warm } = await serveEdge(platform, { controllers: [Pages], configure });
    for (const v of [1, 2]) expect((await warm(...(request(v) as [string]))).kept.body).toEqual({ v });
    expect((await get(...(request(1) as [string]))).body).toEqual({ v: 1 });
    expect((await get('/page')).status).toBe(404);
  });

  it.each(['Content-Disposition', 'X-Name'])('leaves a %s that is not ASCII to the app', async (name) => {
    const { get, logs } = await serveEdge(platform, items({}, Header(name, 'inline; filename="café"')));
    const values = new Set();
    for (let count = 0; count < 4; count++) values.add((await get('/items/1')).headers[name.toLowerCase()]);
    expect(values.size).toBe(1);
    expect(logs).toEqual([expect.stringContaining('not ASCII')]);
  });

  it('keeps the status of a route, and leaves a 404 to the filters', async () => {
    @Controller()
    class Pages {
      @Get('empty')
      @HttpCode(204)
      @Cacheable(EDGE)
      empty() {
        return '';
      }

      @Get('missing')
      @Cacheable(EDGE)
      missing() {
        throw new NotFoundException();
      }
    }
    const { warm, expectNeverKept, logs } = await serveEdge(platform, { controllers: [Pages] });
    const { kept } = await warm('/empty');
    expect([kept.status, kept.headers['content-length']]).toEqual([204, undefined]);
    await expectNeverKept('/missing');
    expect(logs).toEqual([]);
  });
});
