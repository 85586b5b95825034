import { once } from 'node:events';
import { Agent, createServer, get as httpGet, type IncomingMessage } from 'node:http';
import { connect } from 'node:http2';
import { get as httpsGet } from 'node:https';
import { describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { generate } from 'selfsigned';
import { FastifyAdapter } from '../nest/fastify-adapter.js';
import { compile, gate, PLATFORMS } from '../nest/harness.js';
import { isFromEdge, items, serveEdge, stamp } from './site.js';

const altNames = [{ type: 7 as const, ip: '127.0.0.1' }];
const pems = await generate([{ name: 'commonName', value: 'shop' }], {
  extensions: [{ name: 'subjectAltName', altNames }],
});
const TLS = { key: pems.private, cert: pems.cert };

/** For each of some equal requests, whether the edge answered it. */
async function waysOf(count: number, get: typeof httpGet, port: number, options: object = {}) {
  const ways = [];
  while (ways.length < count) {
    const target = {
      host: '127.0.0.1',
      port,
      path: '/items/1',
      headers: { host: '127.0.0.1' },
      agent: false,
      ...options,
    };
    const [response] = (await once(get(target), 'response')) as [IncomingMessage];
    expect(JSON.parse(Buffer.concat(await response.toArray()).toString())).toMatchObject({ id: '1' });
    ways.push(isFromEdge(response));
  }
  return ways;
}

async function withApp(adapter: any, options: object, use: (port: number, app: any) => Promise<void>) {
  const app = (await compile(items())).module.createNestApplication(adapter, options);
  await app.use(stamp()).listen(0, '127.0.0.1');
  await use(app.getHttpServer().address().port, app).finally(() => app.close());
}

describe.each(PLATFORMS)("the edge and the app's servers, on %s", (platform) => {
  const withHttps = (https: object, use: (port: number) => Promise<void>) =>
    platform === 'express'
      ? withApp(new ExpressAdapter(), { httpsOptions: https }, use)
      : withApp(new FastifyAdapter({ https }), {}, use);

  it('answers over HTTPS', () =>
    withHttps(TLS, async (port) => {
      expect(await waysOf(3, httpsGet as any, port, { ca: TLS.cert })).toEqual([false, false, true]);
    }));

  it('stays off a server that asks for client certificates', () =>
    withHttps({ ...TLS, requestCert: true, rejectUnauthorized: false }, async (port) => {
      expect(await waysOf(5, httpsGet as any, port, { ...TLS, ca: TLS.cert })).not.toContain(true);
    }));

  it("answers on a second server of the app, from that server's own passes", async () => {
    const { app, warm } = await serveEdge(platform, items());
    await warm('/items/1', { host: '127.0.0.1' });
    const instance = app.getHttpAdapter().getInstance();
    const second = createServer(platform === 'express' ? instance : instance.routing).listen(0, '127.0.0.1');
    await once(second, 'listening');
    const ways = await waysOf(4, httpGet, (second.address() as any).port).finally(() => second.close());
    expect(ways).toEqual([false, false, false, true]);
  });

  it('lets a listener that was added after start-up set its headers', async () => {
    const { app, warm } = await serveEdge(platform, items());
    const wasOpen: boolean[] = [];
    app.getHttpServer().on('request', (_: unknown, response: any) => {
      wasOpen.push(!response.headersSent);
      if (!response.headersSent) response.setHeader('X-Late', 'yes');
    });
    expect((await warm('/items/1')).kept.headers['x-late']).toBe('yes');
    expect(wasOpen).toEqual([true, true, true]);
  });

  it('keeps two apps in one process apart', async () => {
    const { source, controllers } = items();
    const [one, other] = [await serveEdge(platform, { controllers }), await serveEdge(platform, { controllers })];
    const host = { host: 'shop.test' };
    await one.warm('/items/1', host);
    source.version = 2;
    expect((await other.warm('/items/1', host)).kept.body.version).toBe(2);
    expect((await one.get('/items/1', host)).body.version).toBe(1);
    await one.app.close();
    expect(await other.ways(1, '/items/1', host)).toEqual([true]);
  });

  it.each([
    ['edge: false', items({ edge: false }), true],
    ['a disabled cache', { ...items(), options: { enabled: false } }, true],
    ['edge', items(), false],
  ])('leaves the server as it was, at the latest on close: %s', async (_, setup, isUntouched) => {
    let before: unknown[] = [];
    const configure = (app: any) => (before = app.getHttpServer().listeners('request'));
    const { app, ways } = await serveEdge(platform, { ...setup, configure });
    await ways(3, '/items/1');
    const server = app.getHttpServer();
    expect(server.listeners('request')[0] === before[0]).toBe(isUntouched);
    await app.close();
    expect(server.listeners('request')).toEqual(before);
  });

  it('leaves requests to the platform once the app is closing', async () => {
    const [reached, release] = [gate(), gate()];

    @Injectable()
    class Slow {
      beforeApplicationShutdown() {
        reached.open();
        return release.opened;
      }
    }
    const { app } = await serveEdge(platform, { ...items(), providers: [Slow] });
    const agent = new Agent({ keepAlive: true });
    const { port } = app.getHttpServer().address();
    expect(await waysOf(3, httpGet, port, { agent })).toEqual([false, false, true]);
    const closed = app.close();
    await reached.opened;
    const ways = await waysOf(1, httpGet, port, { agent }).finally(release.open);
    await closed;
    expect(ways).toEqual([false]);
  });
});

describe('the edge on Fastify', () => {
  it('leaves HTTP/2 and inject to the app', () =>
    withApp(new FastifyAdapter({ http2: true }), {}, async (port, app) => {
      const session = connect(`http://127.0.0.1:${port}`);
      for (let count = 0; count < 4; count++) {
        const stream = session.request({ ':path': '/items/1' });
        const [headers] = await once(stream, 'response');
        expect([headers[':status'], isFromEdge({ headers })]).toEqual([200, false]);
        await stream.toArray();
        expect((await app.inject({ url: '/items/1' })).json().id).toBe('1');
      }
      session.close();
    }));
});
