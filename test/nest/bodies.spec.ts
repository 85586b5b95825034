import fastifyCookie from '@fastify/cookie';
import { describe, expect, it } from '@jest/globals';
import { ClassSerializerInterceptor, Controller, Get, Req, Res, UseInterceptors } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { Exclude } from 'class-transformer';
import { Cacheable, CacheGuardService } from 'nestjs-cache-guard';
import { map } from 'rxjs';
import { startSingle } from '../support/topologies.js';
import { redisOption } from '../support/redis-address.js';
import { PLATFORMS, serve, type Platform, type Setup } from './harness.js';

let serialised = 0;

class Product {
  name = 'lamp';
  labels = ['<new>'];

  toJSON() {
    serialised++;
    return { ...this };
  }
}

@Controller()
class Products {
  @Get()
  @Cacheable({ scope: 'public' })
  async read() {
    return new Product();
  }
}

/** Three requests: the miss and two hits. */
async function thrice(platform: Platform, setup: Setup = {}) {
  serialised = 0;
  const server = await serve(platform, { controllers: [Products], ...setup });
  const replies = [await server.get('/'), await server.get('/'), await server.get('/')];
  expect(replies.map(({ cache }) => cache)).toEqual(['MISS', 'HIT', 'HIT']);
  return { ...server, replies, texts: replies.map(({ text }) => text) };
}

const mapping = (change: (value: any) => unknown) => ({
  intercept: (_context: unknown, next: any) => next.handle().pipe(map(change)),
});

describe.each(PLATFORMS)('the body of a hit on %s', (platform) => {
  it('counts in the size of L1', async () => {
    const text = 'x'.repeat(100_000);
    @Controller()
    class Long {
      @Get()
      @Cacheable({ scope: 'public' })
      async read() {
        return { text };
      }
    }
    const server = await serve(platform, { controllers: [Long] });
    await server.get('/');
    expect(server.app.get(CacheGuardService).stats().memory.bytes).toBeGreaterThan(2 * text.length);
  });

  it('is serialised once for each entry', async () => {
    const { texts } = await thrice(platform);
    expect(texts).toEqual(Array(3).fill('{"name":"lamp","labels":["<new>"]}'));
    expect(serialised).toBe(1);
  });

  it('is serialised once behind an interceptor that only looks, which sees the value', async () => {
    const seen: unknown[] = [];
    const looks = mapping((value) => (seen.push(value), value));
    await thrice(platform, { configure: (app) => app.useGlobalInterceptors(looks) });
    expect(seen).toEqual([expect.any(Product), expect.any(Product), expect.any(Product)]);
    expect(serialised).toBe(1);
  });

  it('shows what an outer interceptor changed in place, to that caller alone, under its own ETag', async () => {
    let request = 0;
    const edits = mapping((value) => (++request === 2 && value.labels.push('edited'), value));
    const { replies } = await thrice(platform, { providers: [{ provide: APP_INTERCEPTOR, useValue: edits }] });

    expect(replies.map(({ body }) => body.labels.length)).toEqual([1, 2, 1]);
    const [first, edited, third] = replies.map(({ headers }) => headers.etag);
    expect([edited === first, third === first, typeof edited]).toEqual([false, true, 'string']);
  });

  it('gets a 304 inside an envelope too', async () => {
    const wraps = mapping((data) => ({ data }));
    const { replies, get } = await thrice(platform, { configure: (app) => app.useGlobalInterceptors(wraps) });
    expect(replies[2]!.body.data.name).toBe('lamp');
    expect((await get('/', { 'if-none-match': replies[0]!.headers.etag! })).status).toBe(304);
  });

  it('is a value to a decorator or an overriding method further out', async () => {
    const Shouts: MethodDecorator = (_target, _name, descriptor: any) => {
      const inner = descriptor.value;
      descriptor.value = function (...args: unknown[]) {
        return inner.apply(this, args).then((product: Product) => product.name.toUpperCase());
      };
    };
    @Controller()
    class Decorated {
      @Get()
      @Shouts
      @Cacheable({ scope: 'public' })
      async read() {
        return new Product();
      }
    }
    @Controller()
    class Overriding extends Products {
      @Get()
      override async read(): Promise<any> {
        return (await super.read()).name;
      }
    }
    expect((await thrice(platform, { controllers: [Decorated] })).texts).toEqual(['LAMP', 'LAMP', 'LAMP']);
    const { get } = await serve(platform, { controllers: [Overriding] });
    expect([(await get('/')).text, (await get('/')).text]).toEqual(['lamp', 'lamp']);
  });

  it('hides an excluded field on an instance that reads the entity from Redis', async () => {
    class Account {
      name = 'ann';
      @Exclude() password = 'secret';
    }
    @Controller()
    @UseInterceptors(ClassSerializerInterceptor)
    class Accounts {
      @Get()
      @Cacheable({ scope: 'public' })
      async read() {
        return new Account();
      }
    }
    const redis = await startSingle();
    try {
      const statuses = [];
      for (const types of [[], [Account], []]) {
        const options = { redis: redisOption(redis.address), types };
        const { get, app } = await serve(platform, { controllers: [Accounts], options });
        const replies = [await get('/'), await get('/')];
        expect(replies.map(({ text }) => text)).toEqual(['{"name":"ann"}', '{"name":"ann"}']);
        statuses.push(replies[0]!.cache);
        await app.close();
      }
      expect(statuses).toEqual(['MISS', 'HIT', 'MISS']);
    } finally {
      await redis.stop();
    }
  });
});

describe('the body of a hit on Express', () => {
  it('follows the app’s JSON settings', async () => {
    const replacer = (key: string, value: unknown) => (key === 'name' ? undefined : value);
    const configure = (app: any) => app.set('json spaces', 1).set('json replacer', replacer).set('json escape', true);
    const { texts } = await thrice('express', { configure });
    expect(texts).toEqual(Array(3).fill('{\n "labels": [\n  "\\u003cnew\\u003e"\n ]\n}'));
  });

  it.each(['json', 'send'])('passes through middleware that replaces res.%s', async (name) => {
    let request = 0;
    const middleware = (_request: unknown, response: any, next: () => void) => {
      const original = response[name].bind(response);
      const add = (body: any) => ({ ...body, request: ++request });
      response[name] = (body: any) => original(name === 'json' ? add(body) : JSON.stringify(add(JSON.parse(body))));
      next();
    };
    const { replies } = await thrice('express', { configure: (app) => app.use(middleware) });
    expect(replies.map(({ body }) => `${body.name} ${body.request}`)).toEqual(['lamp 1', 'lamp 2', 'lamp 3']);
    expect(new Set(replies.map(({ headers }) => headers.etag)).size).toBe(3);
  });
});

describe('the body of a hit on Fastify', () => {
  const onFastify = (use: (fastify: any) => unknown) =>
    thrice('fastify', { configure: (app) => void use(app.getHttpAdapter().getInstance()) });

  it('is not shared when its handler set a cookie that @fastify/cookie still holds', async () => {
    let token = 0;
    @Controller()
    class Forms {
      @Get()
      @Cacheable({ scope: 'public', key: 'form' })
      async form(@Res({ passthrough: true }) reply: any) {
        reply.setCookie('token', `${++token}`);
        return { token };
      }
    }
    const { get } = await serve('fastify', { controllers: [Forms], configure: (app) => app.register(fastifyCookie) });
    await get('/');
    const { body, headers } = await get('/');
    expect([body, headers['set-cookie']]).toEqual([{ token: 2 }, [expect.stringMatching(/^token=2/)]]);
  });

  it('follows the route’s response schema', async () => {
    const schema = { type: 'object', properties: { name: { type: 'string' } } };
    const response = { 200: { content: { 'application/json': { schema } } } };
    const { texts } = await onFastify((f) => f.addHook('onRoute', (route: any) => void (route.schema = { response })));
    expect(texts).toEqual(Array(3).fill('{"name":"lamp"}'));
  });

  it('follows the app’s serialiser', async () => {
    const { texts } = await onFastify((fastify) => fastify.setReplySerializer((value: any) => `"${value.name}"`));
    expect(texts).toEqual(Array(3).fill('"lamp"'));
  });

  it('passes through preSerialization hooks every time', async () => {
    let request = 0;
    const hook = async (_request: unknown, _reply: unknown, value: any) => [value.name, ++request];
    const { texts, replies } = await onFastify((fastify) => fastify.addHook('preSerialization', hook));
    expect(texts).toEqual(['["lamp",1]', '["lamp",2]', '["lamp",3]']);
    expect(new Set(replies.map(({ headers }) => headers.etag)).size).toBe(3);
  });

  it('passes through onSend hooks once, as a string', async () => {
    const hook = async (_request: unknown, _reply: unknown, text: string) => text.replace('lamp', 'lamp!');
    const { replies } = await onFastify((fastify) => fastify.addHook('onSend', hook));
    expect(replies.map(({ body }) => body.name)).toEqual(['lamp!', 'lamp!', 'lamp!']);
  });
});

describe.each(PLATFORMS)('a kept body, on %s', (platform) => {
  const LENGTH = 50_000;
  let renders = 0;

  /** Its body is far larger than its entry. */
  class Poster {
    toJSON() {
      renders++;
      return { art: '#'.repeat(LENGTH) };
    }
  }

  @Controller()
  class Posters {
    @Get()
    @Cacheable({ scope: 'public', key: 'poster' })
    async read() {
      return new Poster();
    }
  }

  it('counts in maxBytes once, and leaves with its entry', async () => {
    const { app } = await thrice(platform, { controllers: [Posters] });
    const cache = app.get(CacheGuardService);
    expect(Math.floor(cache.stats().memory.bytes / LENGTH)).toBe(1);
    await cache.delete('poster');
    expect(cache.stats().memory.bytes).toBe(0);
  });

  it('counts for each caller of a private route, in each partition', async () => {
    @Controller()
    class Own {
      @Get()
      @Cacheable({ key: 'poster' })
      async read(@Req() request: any) {
        return Object.assign(new Poster(), { agent: request.headers['user-agent'] });
      }
    }
    const { get, cache } = await serve(platform, { controllers: [Own], options: { partition: () => 'a.1' } });
    for (const agent of 'ababab') await get('/', { 'user-agent': agent });
    expect(Math.floor(cache.stats().memory.bytes / LENGTH)).toBe(2);
    expect(cache.hotKeys().map(({ key }) => key)).toEqual(['poster']);
    await cache.delete('poster');
    expect(cache.stats().memory.bytes).toBe(0);
  });

  it('gives its place to the next when the status changes', async () => {
    let count = 0;
    const configure = (app: any) =>
      app.useGlobalInterceptors({
        intercept: (context: any, next: any) => (
          context
            .switchToHttp()
            .getResponse()
            .status(200 + count++),
          next.handle()
        ),
      });
    const { cache, replies } = await thrice(platform, { controllers: [Posters], configure });
    expect(replies.map(({ status }) => status)).toEqual([200, 201, 202]);
    expect(Math.floor(cache.stats().memory.bytes / LENGTH)).toBe(1);
  });

  it('is made anew for each hit if L1 has no room for it', async () => {
    renders = 0;
    const { app } = await thrice(platform, { controllers: [Posters], options: { memory: { maxBytes: LENGTH / 2 } } });
    expect(renders).toBe(3);
    expect(app.get(CacheGuardService).stats().memory.bytes).toBeLessThan(LENGTH / 2);
  });
});
