import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Req, UseInterceptors } from '@nestjs/common';
import { Cacheable, CacheGuardInterceptor } from 'nestjs-cache-guard';
import { CLS_REQ, ClsModule, ClsServiceManager } from 'nestjs-cls';
import { PLATFORMS, serve, start, type Setup } from '../nest/harness.js';

const cls = ClsServiceManager.getClsService<any>();

class Price {
  constructor(readonly cents: number) {}

  toJSON() {
    return `${this.cents} for ${cls.get('place')}`;
  }
}

describe.each(PLATFORMS)('nestjs-cls on %s', (platform) => {
  /** Middleware copies a neutral header, and the address behind it, into the context. */
  function site(decorator: any, answer: () => unknown, setup: Setup = {}) {
    const runs = { count: 0 };
    @Controller()
    class Page {
      @Get()
      @decorator
      async read() {
        runs.count++;
        return { answer: await answer() };
      }
    }
    const copy = (_cls: unknown, request: any) => cls.set('place', request.headers['x-forwarded-for']);
    const imports = [ClsModule.forRoot({ middleware: { mount: true, generateId: true, setup: copy } })];
    return serve(platform, { imports, controllers: [Page], ...setup }).then((server) => ({
      ...server,
      runs,
      from: async (place: string) => (await server.get('/', { 'x-forwarded-for': place })).body.answer,
    }));
  }

  const ROUTES: [string, () => unknown][] = [
    ['a private route', () => Cacheable()],
    ['a public route', () => Cacheable({ scope: 'public' })],
    ['a route with a scope function', () => Cacheable({ scope: () => 'all' })],
    ['an edge route', () => Cacheable({ scope: 'public', edge: { skipGuards: true } })],
    ['an intercepted route', () => UseInterceptors(CacheGuardInterceptor)],
  ];
  const places = ['a', 'a', 'a', 'a', 'b', 'b', 'b', 'b', 'a', 'b', 'c'];

  const ignoring = () => Cacheable({ scope: 'public', edge: { skipGuards: true, ignoreReads: true } });

  it.each([...ROUTES, ['an edge route with ignoreReads', ignoring]])(
    'keeps callers apart on %s',
    async (_name, decorator) => {
      const { from, runs } = await site(decorator(), () => cls.get('place'));
      for (const place of places) expect(await from(place)).toBe(place);
      expect(runs.count).toBe(3);
    },
  );

  it.each(ROUTES)('serialises for each caller on %s, if toJSON reads the context', async (_name, decorator) => {
    const { from, runs } = await site(decorator(), () => new Price(5));
    for (const place of places) expect(await from(place)).toBe(`5 for ${place}`);
    expect(runs.count).toBe(1);
  });

  it.each(ROUTES)('shares %s that reads only the request id', async (_name, decorator) => {
    const { from, runs, logs } = await site(decorator(), () => typeof cls.getId());
    for (const place of places) expect(await from(place)).toBe('string');
    expect([runs.count, logs.filter((line) => !line.includes('at the edge'))]).toEqual([1, []]);
  });

  it('does not store a public route that takes its request from the context', async () => {
    const read = () => cls.get(CLS_REQ).headers['x-forwarded-for'];
    const { from, logs } = await site(Cacheable({ scope: 'public' }), read);
    for (const place of places) expect(await from(place)).toBe(place);
    expect(logs).toEqual([expect.stringContaining("the field 'nestjs-cls:CLS_REQ'")]);
  });

  it.each<[string, (session: any) => unknown]>([
    ['counts', (session) => session.visits.push(1)],
    ['sets what this session has already', (session) => (session.seen = true)],
  ])('runs a handler each time that %s in its session, under a scope function', async (_name, change) => {
    let runs = 0;
    @Controller()
    class Visits {
      @Get()
      @Cacheable({ scope: () => 'ann', key: () => 'visits' })
      async read(@Req() request: any) {
        change((request.raw ?? request).session);
        return ++runs;
      }
    }
    const attach = (request: any, _response: unknown, next: () => void) => {
      request.session = { visits: [], seen: true, userId: 1n };
      next();
    };
    const { get } = await serve(platform, { controllers: [Visits], configure: (app) => app.use(attach) });
    expect([(await get('/')).text, (await get('/')).text]).toEqual(['1', '2']);
  });
});

describe('a private route whose request is the store', () => {
  it.each<[string, (request: any) => unknown]>([
    ['a header', (request) => request.headers['x-forwarded-for']],
    ['a property', (request) => request.place],
  ])('varies on %s that an inner load reads', async (_name, read) => {
    const storage = new AsyncLocalStorage();
    @Controller()
    class Page {
      @Get()
      @Cacheable()
      async read(): Promise<unknown> {
        return cache.getOrLoad('inner', () => read(storage.getStore()));
      }
    }
    const enter = (request: any, _response: unknown, next: () => void) =>
      storage.run(Object.assign(request, { place: request.headers['x-forwarded-for'] }), next);
    const { get, cache } = await serve('express', { controllers: [Page], configure: (app) => app.use(enter) });
    for (const place of ['a', 'b', 'a', 'b']) expect((await get('/', { 'x-forwarded-for': place })).text).toBe(place);
  });
});

describe('a provider that uses nestjs-cls', () => {
  async function provider(read: () => unknown) {
    @Injectable()
    class Reader {
      @Cacheable()
      async read() {
        return read();
      }
    }
    const { get, cache, logs } = await start({ imports: [ClsModule.forRoot()], providers: [Reader] });
    const call = (store: object | undefined) =>
      store ? cls.runWith(store, () => get(Reader).read()) : get(Reader).read();
    const answers = async (...stores: (object | undefined)[]) => {
      const results = [];
      for (const store of stores) results.push(await call(store));
      return { results, loads: cache.stats().loads, logs };
    };
    return answers;
  }
  const ann = () => ({ tenant: 'north', user: { id: 1, seenAt: Math.random() }, [CLS_REQ]: () => {} });
  const bob = () => ({ tenant: 'north', user: { id: 2, seenAt: Math.random() }, more: 1 });
  const south = () => ({ tenant: 'south' });

  it.each<[string, () => unknown]>([
    ['directly', () => cls.get('tenant')],
    ['in a nested run', () => cls.run(async () => (await Promise.resolve(), cls.get('tenant')))],
    ['in a run that reuses the store', () => cls.run({ ifNested: 'reuse' }, () => cls.get('tenant'))],
    ['after enter', () => cls.run(() => (cls.enter(), cls.get('tenant')))],
    ['beside its own field', () => cls.run(() => (cls.set('user', 'system'), cls.get('user'), cls.get('tenant')))],
  ])('varies only on the field that it reads %s', async (_name, read) => {
    const answers = await provider(read);
    expect(await answers(ann(), bob(), south(), ann(), south())).toEqual({
      results: ['north', 'north', 'south', 'north', 'south'],
      loads: 2,
      logs: [],
    });
  });

  it('goes by the path, and by the absence of a field or of the store', async () => {
    const answers = await provider(() => cls.get('user.id') ?? 0);
    expect(await answers(undefined, ann(), south(), bob(), ann())).toMatchObject({
      results: [0, 1, 0, 2, 1],
      loads: 3,
    });
  });

  it('notices isActive, and the use of the whole store', async () => {
    const active = await provider(() => cls.isActive());
    expect(await active(undefined, ann(), bob())).toMatchObject({ results: [false, true, true], loads: 2 });
    const whole = await provider(() => cls.get().tenant);
    expect((await whole(ann(), south(), bob())).results).toEqual(['north', 'south', 'north']);
  });

  it('shares a load that starts a context of its own', async () => {
    const answers = await provider(() => cls.run({ ifNested: 'override' }, () => cls.get('tenant') ?? 'none'));
    expect(await answers(ann(), south())).toMatchObject({ results: ['none', 'none'], loads: 1 });
  });
});
