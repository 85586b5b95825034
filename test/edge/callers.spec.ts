import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { get as httpGet } from 'node:http';
import { describe, expect, it } from '@jest/globals';
import { Controller, createParamDecorator, Get, Head, Headers, Req, UseGuards } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { PLATFORMS } from '../nest/harness.js';
import { EDGE, isFromEdge, items, serveEdge } from './site.js';

const tenants = new AsyncLocalStorage<string>();
const middleware = (work: (request: any) => unknown) => (app: any) =>
  app.use((request: any, _: unknown, next: any) => tenants.run(`${work(request)}`, next));

/** Ways to tell the second caller, who sends `x-real-ip` and `_ga` from 127.0.0.2, from the first, who does not. */
const READS: Record<string, (request: any) => unknown> = {
  'the address': (request) => request.ip,
  'the socket': (request) => request.socket.remoteAddress,
  'a header that only one sends': (request) => request.headers['x-real-ip'],
  'whether a header is there': (request) => 'x-real-ip' in request.headers,
  // eslint-disable-next-line no-prototype-builtins -- apps do call it so
  hasOwnProperty: (request) => request.headers['hasOwnProperty']('x-real-ip'),
  'a loop over the names': (request) => {
    for (const name in request.headers) if (name === 'x-real-ip') return true;
  },
  'a header that both send': (request) => request.headers['user-agent'],
  'a neutral cookie': (request) => request.headers.cookie,
  'a copy of the headers': (request) => structuredClone(request.headers)['x-real-ip'],
  'the raw headers': (request) => (request.raw ?? request).rawHeaders.includes('x-real-ip'),
};
const CALLERS = [
  { localAddress: '127.0.0.1', headers: { 'user-agent': 'a' } },
  { localAddress: '127.0.0.2', headers: { 'user-agent': 'b', 'x-real-ip': '10.0.0.2', cookie: '_ga=2' } },
];

/** What each caller gets in five requests, one caller after the other and then both again. */
async function visit({ app }: { app: any }, path = '/page', callers = CALLERS) {
  const { port } = app.getHttpServer().address();
  const replies = [];
  for (const caller of [...callers, ...callers]) {
    for (let count = 0; count < 5; count++) {
      const [response] = await once(httpGet({ host: '127.0.0.1', port, path, agent: false, ...caller }), 'response');
      const text = Buffer.concat(await response.toArray()).toString();
      replies.push({ seen: `${response.statusCode} ${text}`, atEdge: isFromEdge(response) });
    }
  }
  return replies;
}

describe.each(PLATFORMS)('callers who differ only in what is neutral, on %s', (platform) => {
  const expectAsWithoutEdge = async (setup: (edge: boolean) => object, callers = CALLERS) => {
    const usual = (await visit(await serveEdge(platform, setup(false)), '/page', callers)).map(({ seen }) => seen);
    const replies = await visit(await serveEdge(platform, setup(true)), '/page', callers);
    expect(new Set(usual).size).toBe(2);
    expect(replies.map(({ seen }) => seen)).toEqual(usual);
    return replies.map(({ atEdge }) => atEdge);
  };
  const pages = (options: object) => {
    @Controller()
    class Pages {
      @Get('page')
      @Cacheable({ ...EDGE, ...options })
      page() {
        return { tenant: tenants.getStore() };
      }
    }
    return [Pages];
  };

  describe.each([
    ['fewer', CALLERS],
    ['more', CALLERS.toReversed()],
  ])('when the one with %s headers comes first', (_, callers) => {
    it.each(Object.keys(READS))('are kept apart by a partition that comes from %s', async (read) => {
      const setup = (edge: boolean) => ({
        controllers: pages({ edge }),
        configure: middleware(READS[read]!),
        options: { partition: () => tenants.getStore() },
      });
      const ways = await expectAsWithoutEdge(setup, callers);
      expect([...ways.slice(13, 15), ...ways.slice(18)]).not.toContain(false);
    });
  });

  it.each<[string, (headers: object) => boolean]>([
    ['Object.hasOwn', (headers) => Object.hasOwn(headers, 'x-real-ip')],
    ['hasOwnProperty.call', (headers) => Object.prototype.hasOwnProperty.call(headers, 'x-real-ip')],
    ['Object.keys', (headers) => Object.keys(headers).includes('x-real-ip')],
  ])('are kept apart by middleware that tests for a header with %s', async (_, isProxied) => {
    const refuse = (response: any) => response.writeHead(403).end();
    const mark = (response: any, next: any) => (response.setHeader('X-Proxied', '1'), next());
    const site = await serveEdge(platform, {
      ...items(),
      configure: (app) =>
        app.use(({ headers, originalUrl }: any, response: any, next: any) => {
          if (!isProxied(headers)) return next();
          return originalUrl === '/items/1' ? refuse(response) : mark(response, next);
        }),
    });
    const proxied = { 'x-real-ip': '10.0.0.2' };
    await site.warm('/items/1');
    for (let count = 0; count < 4; count++) expect((await site.get('/items/1', proxied)).status).toBe(403);

    await site.warm('/items/2');
    for (const headers of [proxied, proxied, proxied, undefined, proxied, undefined])
      expect((await site.get('/items/2', headers)).headers['x-proxied']).toBe(headers && '1');
  });

  it('share one response, once the app has given it to a request with the same neutral headers', async () => {
    const { warm, ways } = await serveEdge(platform, items());
    await warm('/items/1', { dnt: '1', 'user-agent': 'a' });
    expect(await ways(1, '/items/1', { dnt: '0', 'user-agent': 'b', traceparent: 'c' })).toEqual([true]);

    // More kinds of browser than an entry has responses.
    const names = ['referer', 'sec-gpc', 'sec-ch-ua', 'sec-fetch-user', 'priority', 'via'];
    const browsers = Array.from({ length: 40 }, (_, bits) =>
      Object.fromEntries(names.filter((_, bit) => (bits >> bit) & 1).map((name) => [name, '1'])),
    );
    for (const atEdge of [false, true])
      for (const headers of browsers) expect(await ways(1, '/items/1', headers)).toEqual([atEdge]);
  });

  it('share a response at once under ignoreReads, whichever headers the first sent', async () => {
    const { warm, ways } = await serveEdge(platform, items({ edge: { ignoreReads: true } }));
    await warm('/items/1', { dnt: '1' });
    expect(await ways(1, '/items/1')).toEqual([true]);
  });

  it('are kept apart by baggage that is read ahead of the listeners, but not by the trace that Sentry puts there', async () => {
    const site = await serveEdge(platform, {
      controllers: pages({}),
      options: { partition: () => tenants.getStore() },
    });
    const server = site.app.getHttpServer();
    const emit = server.emit.bind(server);
    server.emit = (event: string, request: any, ...rest: unknown[]) =>
      tenants.run(/tenant=(\w+)/.exec(request?.headers?.baggage)?.[1] ?? 'none', () => emit(event, request, ...rest));
    await site.warm('/page', { baggage: 'tenant=a,sentry-trace_id=1' });
    expect(await site.ways(1, '/page', { baggage: 'sentry-trace_id=2,tenant=a' })).toEqual([true]);
    expect((await site.warm('/page', { baggage: 'tenant=b' })).kept.text).toEqual(JSON.stringify({ tenant: 'b' }));
  });

  it('are kept apart by a key that reads the request', async () => {
    await expectAsWithoutEdge((edge) => {
      @Controller()
      class Pages {
        @Get('page')
        @Cacheable({ ...EDGE, edge, key: (request: any) => request.ip })
        page(@Req() request: any) {
          return { ip: request.ip };
        }
      }
      return { controllers: [Pages] };
    });
  });

  it("are kept apart by a parameter decorator of the app's own", async () => {
    const Agent = createParamDecorator((_, context) => context.switchToHttp().getRequest().headers['user-agent']);
    await expectAsWithoutEdge((edge) => {
      @Controller()
      class Pages {
        @Get('page')
        @Cacheable({ ...EDGE, edge })
        page(@Agent() agent: string) {
          return { agent };
        }
      }
      return { controllers: [Pages] };
    });
  });

  it('are kept apart by a route that takes all headers, which stays cached', async () => {
    const ways = await expectAsWithoutEdge((edge) => {
      @Controller()
      class Pages {
        @Get('page')
        @Cacheable({ ...EDGE, edge })
        page(@Headers() headers: any) {
          return { address: headers['x-real-ip'] };
        }
      }
      return { controllers: [Pages] };
    });
    expect(ways.slice(10)).not.toContain(false);
  });

  it('are not let past an address filter', async () => {
    const configure = (app: any) =>
      app.use((request: any, response: any, next: any) =>
        request.socket.remoteAddress === '127.0.0.1' ? next() : response.writeHead(403).end(),
      );
    await expectAsWithoutEdge((edge) => ({ controllers: pages({ edge }), configure }));
  });

  it.each([
    ['nothing is read', true, () => {}],
    ['only a request id is read', true, (request: any) => request.headers['x-request-id']],
    ['the route says ignoreReads', { ignoreReads: true }, (request: any) => [request.ip, { ...request.headers }]],
  ])('share a response if %s', async (_, edge, read) => {
    const site = await serveEdge(platform, { ...items({ edge }), configure: middleware(read) });
    const callers = CALLERS.map((caller) => ({ ...caller, headers: { 'user-agent': caller.localAddress } }));
    expect((await visit(site, '/items/1', callers)).slice(2).map(({ atEdge }) => atEdge)).not.toContain(false);
    expect(site.logs).toEqual([]);
  });

  it('are named in the log once, by what was read', async () => {
    const configure = middleware((request) => [request.socket.remoteAddress, request.headers.referer]);
    const site = await serveEdge(platform, { ...items(), configure });
    await visit(site, '/items/1');
    expect(site.logs).toEqual([expect.stringMatching(/Items.one .*the address, "referer".*ignoreReads/)]);
  });
});

describe.each(PLATFORMS)('a HEAD route beside an edge route, on %s', (platform) => {
  it('keeps its requests and its guard', async () => {
    @Controller('items')
    class Probes {
      @Head(':id')
      @UseGuards({ canActivate: () => false })
      probe() {}
    }
    const { call, warm } = await serveEdge(platform, { controllers: [Probes, ...items().controllers] });
    await warm('/items/1');
    for (let count = 0; count < 3; count++) expect((await call('HEAD', '/items/1')).status).toBe(403);
  });
});
