import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Param, Query, UseGuards } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { PLATFORMS } from '../nest/harness.js';
import { EDGE, items, serveEdge } from './site.js';

type Carrier = [path: string, headers: Record<string, string>, read: (request: any) => unknown];

const inHeader = (name: string): Carrier => ['/items/1', { [name]: 'k1' }, ({ headers }) => headers[name]];
const inQuery = (name: string): Carrier => [
  `/items/1?${name}=k1`,
  {},
  ({ originalUrl }) => new URL(originalUrl, 'http://app').searchParams.get(name),
];

const CARRIERS: Record<string, Carrier> = {
  'x-api-key': inHeader('x-api-key'),
  'a header of any name': inHeader('x-partner'),
  'the user whom a proxy has signed in': inHeader('x-forwarded-user'),
  'a forwarded client certificate': inHeader('x-forwarded-client-cert'),
  'an ignored header': inHeader('x-edge-token'),
  'a copy of the headers': ['/items/1', { 'x-partner': 'k1' }, ({ headers }) => ({ ...headers })['x-partner']],
  'an ignored cookie': ['/items/1', { cookie: 'token=k1' }, ({ headers }) => headers.cookie.slice('token='.length)],
  '?apiKey': inQuery('apiKey'),
  'a parameter of any name': inQuery('k'),
};
const options = { ignore: { headers: ['x-edge-*'], cookies: ['token'] } };

describe.each(PLATFORMS)('credentials at the edge, on %s', (platform) => {
  describe.each(['middleware', 'a skipped guard'])('%s refuses a key as soon as it is revoked', (checker) => {
    it.each(Object.keys(CARRIERS))('in %s', async (carrier) => {
      const [path, headers, read] = CARRIERS[carrier]!;
      const keys = new Set<unknown>(['k1']);
      const canActivate = (context: any) => keys.has(read(context.getArgByIndex(0)));
      const check = (request: any, response: any, next: any) =>
        keys.has(read(request)) ? next() : response.writeHead(403).end();
      const setup =
        checker === 'middleware'
          ? { ...items(), configure: (app: any) => app.use(check) }
          : items({ edge: { skipGuards: true } }, UseGuards({ canActivate }));
      const { get, logs } = await serveEdge(platform, { ...setup, options });
      for (let count = 0; count < 6; count++) expect((await get(path, headers)).status).toBe(200);
      keys.clear();
      expect((await get(path, headers)).status).toBe(403);
      expect(logs.filter((line) => line.includes('may be a credential'))).toHaveLength(1);
      expect(logs.join()).not.toContain('k1');
    });
  });

  it('go to the app under ignoreReads too, while anonymous requests do not', async () => {
    const { warm, expectNeverKept } = await serveEdge(platform, items({ edge: { ignoreReads: true } }));
    await expectNeverKept('/items/1', { 'x-api-key': 'k1' });
    await expectNeverKept('/items/1?access_token=k1');
    await warm('/items/1?anything=else');
  });

  it('are not taken for what chooses a response', async () => {
    @Controller()
    class Books {
      @Get('books/:licenseId')
      @Cacheable(EDGE)
      list(
        @Query('author') author: string,
        @Query('keyword') keyword: string,
        @Query('sortKey') by: string,
        @Query('pageToken') after: string,
      ) {
        return { author, keyword, by, after };
      }
    }
    const headers = { 'accept-language': 'de', 'x-tenant-id': 'north', 'x-client-version': '2' };
    const read = (request: any) => Object.keys(headers).map((name) => request.headers[name]);
    const configure = (app: any) => app.use((request: any, _: unknown, next: any) => (read(request), next()));
    const { warm, logs } = await serveEdge(platform, { controllers: [Books], configure });
    await warm('/books/1?author=ann&keyword=cats&sortKey=name&pageToken=abc&lang=de&utm_source=mail', {
      ...headers,
      'x-unread': 'abc',
    });
    expect(logs).toEqual([]);
  });

  it('keep a route away from the edge if its path has one', async () => {
    @Controller()
    class Feeds {
      @Get('feeds/:feedToken')
      @Cacheable(EDGE)
      feed(@Param('feedToken') token: string) {
        return { token };
      }
    }
    const { expectNeverKept, logs } = await serveEdge(platform, { controllers: [Feeds] });
    await expectNeverKept('/feeds/k1');
    expect(logs).toEqual([expect.stringContaining('":feedToken", which may be a credential')]);
  });
});
