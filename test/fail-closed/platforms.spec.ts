import { ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { Socket } from 'node:net';
import { describe, expect, it } from '@jest/globals';
import cookies from '@fastify/cookie';
import { Controller, Get, Logger, Res } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Cluster, Command } from 'ioredis';
import { Cacheable } from 'nestjs-cache-guard';
import { holdResponses } from '../../libs/cache-guard/src/nest/internals/hold-responses.js';
import { isOpenServer } from '../../libs/cache-guard/src/nest/internals/http-server.js';
import { items, serveEdge } from '../edge/site.js';
import { serve, start } from '../nest/harness.js';
import { moveSymbol, remove } from './moved.js';

describe('Fastify', () => {
  async function shop() {
    let visitors = 0;
    @Controller()
    class Shop {
      @Get('cookie')
      @Cacheable({ scope: 'public', key: 'cookie' })
      cookie(@Res({ passthrough: true }) reply: any) {
        reply.setCookie('visitor', `${++visitors}`);
        return [visitors];
      }

      @Get('plain')
      @Cacheable({ scope: 'public' })
      plain() {
        return [1];
      }
    }
    const configure = (app: any) => {
      app
        .getHttpAdapter()
        .getInstance()
        .addHook('preHandler', async ({ headers }: any, reply: any) => {
          if (headers.format) reply.type('text/plain').serializer(() => headers.format);
        });
      return app.register(cookies);
    };
    return serve('fastify', { controllers: [Shop], configure });
  }

  it('shares no response whose cookies cannot be seen, and says so once', async () => {
    moveSymbol('fastify.reply.setCookies');
    const { get, logs } = await shop();
    expect([(await get('/cookie')).body, (await get('/cookie')).body]).toEqual([[1], [2]]);
    expect(logs).toEqual([expect.stringContaining('@fastify/cookie cannot be seen')]);
  });

  it('caches beside a cookie plugin that it can see into', async () => {
    const { get, logs } = await shop();
    expect([(await get('/plain')).cache, (await get('/plain')).cache, logs]).toEqual(['MISS', 'HIT', []]);
  });

  it.each(['fastify.reply.serializer', 'fastify.context'])(
    'reuses no body without %s, and says so once',
    async (name) => {
      moveSymbol(name);
      const { get, logs } = await shop();
      const texts = [];
      for (const format of ['first', 'second', 'third']) texts.push((await get('/plain', { format })).text);
      expect(texts).toEqual(['first', 'second', 'third']);
      expect(logs).toEqual([expect.stringContaining('serialised anew')]);
    },
  );
});

describe('Node', () => {
  /** Changes a response just before it ends, when the edge has begun to listen. */
  const beforeEnd = (alter: (response: any) => void) => (app: any) =>
    app.use((_request: unknown, response: any, next: () => void) => {
      const { end } = response;
      response.end = (...args: unknown[]) => (alter(response), end.apply(response, args));
      next();
    });
  const { _send } = ServerResponse.prototype as any;

  it.each<[string, (response: any) => void]>([
    ['none of the bytes', (response) => delete response._send],
    [
      'only some of the bytes',
      (response) => {
        const watched = response._send;
        response._send = (data: string | Buffer, ...rest: unknown[]) => {
          response._send = watched;
          _send.call(response, data.slice(0, 1), ...rest);
          return watched(data.slice(1), ...rest);
        };
      },
    ],
    ['no head', (response) => response.prependListener('finish', () => (response._header = true))],
  ])('keeps nothing at the edge if it sees %s, and says so once', async (_, alter) => {
    const { expectNeverKept, logs } = await serveEdge('express', { ...items(), configure: beforeEnd(alter) });
    await expectNeverKept('/items/1');
    expect(logs).toEqual([expect.stringContaining('The bytes of a response cannot be seen')]);
  });

  it('leaves the edge off a TLS server that does not say whether it asks for certificates', () => {
    const logs: unknown[] = [];
    Logger.overrideLogger({ log() {}, error() {}, warn: (line) => logs.push(line) });
    const server = createServer();
    expect(isOpenServer(server)).toBe(true);
    remove(server, 'requestCert');
    expect([isOpenServer(server), isOpenServer(server)]).toEqual([false, false]);
    expect(logs).toEqual([expect.stringContaining('the edge is off')]);
  });

  it('stops start-up if the responses to writes cannot be held back', () => {
    const adapter = new ExpressAdapter();
    const hold = () => holdResponses(adapter, Boolean, async () => {});
    remove(adapter.getInstance(), 'handle');
    expect(hold).toThrow('cannot hold back the responses of this HTTP platform');
    remove(Socket.prototype, '_writev');
    expect(hold).toThrow('in this version of Node');
  });
});

describe('ioredis', () => {
  const cluster = () => new Cluster([], { lazyConnect: true });

  it.each(['resolveStartupNodeHostnames', 'natMapper'])(
    'stops start-up if a Cluster client has no %s',
    async (name) => {
      remove(Cluster.prototype, name);
      await expect(start({ options: { redis: cluster() } })).rejects.toThrow("cannot find a Cluster's nodes");
    },
  );

  it('stops start-up if commands become bytes in another way', async () => {
    remove(Command.prototype, 'toWritable');
    await expect(start({ options: { redis: cluster() } })).rejects.toThrow('cannot send its commands');
  });
});
