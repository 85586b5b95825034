import { describe, expect, it } from '@jest/globals';
import { Global, Inject, Injectable, Module, Scope, type Provider } from '@nestjs/common';
import { ContextIdFactory, LazyModuleLoader, NestFactory } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { Cacheable, CacheEvict, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { compile, start } from './harness.js';

function repository() {
  @Injectable()
  class Repository {
    loads = 0;
    constructor(@Inject('table') readonly table: string) {}

    @Cacheable()
    async find(...args: unknown[]) {
      return { table: this.table, args, load: ++this.loads };
    }

    @Cacheable()
    other(...args: unknown[]) {
      return Promise.resolve({ other: args });
    }

    @CacheEvict({ all: true })
    async wipe() {}
  }
  return Repository;
}
const Repository = repository();
type Repository = InstanceType<typeof Repository>;
const table = (name: string): Provider => ({ provide: 'table', useValue: name });
const providers = [Repository, table('t')];

describe('a @Cacheable provider', () => {
  it('loads once for concurrent callers, and gives each its own copy', async () => {
    const { get, cache } = await start({ providers });
    const results = await Promise.all([1, 2, 3].map(() => get(Repository).find(1)));
    for (const result of results) result.args.push('edited');

    expect(results.map(({ args }) => args.length)).toEqual([2, 2, 2]);
    expect(await get(Repository).find(1)).toEqual({ table: 't', args: [1], load: 1 });
    expect(cache.stats().names['Repository.find']).toMatchObject({ loads: 1, memoryHits: 1 });
  });

  it('keeps methods and arguments apart, whatever the order of an object’s keys', async () => {
    const repo = (await start({ providers })).get(Repository);
    for (const args of [['a:b', 'c'], ['a', 'b:c'], [1], ['1'], [0], [-0], [1n], [2n], [{ a: 1, b: 2 }]]) {
      expect((await repo.find(...args)).args).toEqual(args);
      expect(await repo.other(...args)).toEqual({ other: args });
    }
    await repo.find({ b: 2, a: 1 });
    expect(repo.loads).toBe(9);
  });

  it('does not cache a call whose argument cannot be a key, and says so once', async () => {
    const { get, logs } = await start({ providers });
    await get(Repository).find(() => 1);
    expect((await get(Repository).find(() => 2)).load).toBe(2);
    expect(logs).toEqual([expect.stringMatching(/Repository\.find is not cached, since arguments\[0\].*"key"/)]);
  });

  it('obeys `when`, and rejects a key that is not a string', async () => {
    let loads = 0;
    @Injectable()
    class Pages {
      @Cacheable({ when: (page) => page === 1, key: (page) => `page:${page}` })
      async page(_page: number) {
        return ++loads;
      }

      @Cacheable({ key: (query) => query.id })
      async byQuery(_query: any) {
        return ++loads;
      }
    }
    const pages = (await start({ providers: [Pages] })).get(Pages);
    expect([await pages.page(1), await pages.page(1), await pages.page(2), await pages.page(2)]).toEqual([1, 1, 2, 3]);
    await expect(pages.byQuery({})).rejects.toThrow(/Pages\.byQuery: "key" returned a value of type undefined/);
  });

  it('calls straight through when built with new, or in an app without the module', async () => {
    await start({ providers });
    const bare = await Test.createTestingModule({ providers }).compile();
    const mocked = await Test.createTestingModule({ providers })
      .useMocker(() => ({ find: () => 'mock' }))
      .compile();
    for (const repo of [new Repository('t'), bare.get(Repository), mocked.get(Repository)]) {
      await repo.find(1);
      await repo.wipe();
      await repo.find(1);
      expect((await repo.find(1)).load).toBe(3);
    }
  });

  it('shares its entries with a proxy of itself, but not with a clone, which still evicts', async () => {
    const { get, logs } = await start({ providers });
    const repo = get(Repository);
    await repo.find();
    expect((await new Proxy(repo, {}).find()).load).toBe(1);

    const clone: Repository = Object.assign(Object.create(repo), { table: 'other' });
    expect((await clone.find()).table).toBe('other');
    expect(logs).toEqual([expect.stringMatching(/Repository\.find is not cached, since this instance/)]);
    await clone.wipe();
    expect(await repo.find()).toMatchObject({ table: 't', load: 2 });
  });

  it('uses its own app’s cache when two run in one process', async () => {
    const [a, b] = [await start({ providers }), await start({ providers: [Repository, table('b')] })];
    expect([(await a.get(Repository).find()).table, (await b.get(Repository).find()).table]).toEqual(['t', 'b']);
    await b.get(Repository).wipe();
    expect([(await a.get(Repository).find()).load, (await b.get(Repository).find()).load]).toEqual([1, 2]);
  });

  it('works before the app has started, and in any module’s hooks', async () => {
    const loads: number[] = [];
    @Injectable()
    class Early {
      constructor(@Inject('made') private readonly made: Repository) {}

      async onModuleInit() {
        loads.push((await this.made.find()).load, (await this.made.find()).load);
      }

      async onApplicationShutdown() {
        loads.push((await this.made.find()).load);
      }
    }
    @Global()
    @Module({ providers: [Early, { provide: 'made', useFactory: () => new Repository('made') }] })
    class EarlyModule {}
    const { module } = await compile({ imports: [EarlyModule], providers });
    await module.get(Repository).find();
    expect((await module.get(Repository).find()).load).toBe(1);

    await module.init();
    await module.close();
    expect(loads).toEqual([1, 1, 1]);
  });

  it('works in a standalone context, where forRootAsync may itself use such a provider', async () => {
    @Module({ providers, exports: [Repository] })
    class Settings {}
    const useFactory = async (settings: Repository) => ({ version: (await settings.find('version')).table });
    @Module({ imports: [CacheGuardModule.forRootAsync({ imports: [Settings], inject: [Repository], useFactory })] })
    class Root {}
    const app = await NestFactory.createApplicationContext(Root, { logger: false, abortOnError: false });
    await app.get(Repository).find(1);
    await app.get(Repository).find(1);
    expect(app.get(CacheGuardService).stats()).toMatchObject({ loads: 1, memoryHits: 1 });
    await app.close();
  });

  it('works when transient, request-scoped or loaded lazily', async () => {
    let loads = 0;
    class Counter {
      @Cacheable({ scope: 'public' })
      async next() {
        return ++loads;
      }
    }
    @Module({ providers: [Counter] })
    class Lazy {}
    const { module } = await start({
      providers: [
        { provide: 'transient', useClass: Counter, scope: Scope.TRANSIENT },
        { provide: 'request', useClass: Counter, scope: Scope.REQUEST },
      ],
    });
    const perRequest = async () => {
      const id = ContextIdFactory.create();
      module.registerRequestByContextId({}, id);
      return (await module.resolve<Counter>('request', id)).next();
    };
    const lazy = (await module.get(LazyModuleLoader).load(() => Lazy)).get(Counter);
    const transient = async () => (await module.resolve<Counter>('transient')).next();

    expect([await perRequest(), await perRequest(), await lazy.next(), await lazy.next()]).toEqual([1, 1, 2, 2]);
    expect([await transient(), await transient()]).toEqual([3, 3]);
  });

  it('keeps look-alike providers apart, and each equal across instances of the app', async () => {
    const Namesake = repository();
    @Injectable()
    class Cats extends Repository {
      override readonly table = 'cats';
    }
    @Injectable()
    class Dogs extends Repository {
      @Cacheable()
      override async find() {
        return { ...(await super.find()), table: 'dogs' };
      }
    }
    const feature = (name: string, type: any) => ({
      module: class Feature {},
      providers: [type, table(name), { provide: name, useExisting: type }],
    });
    const names = ['first', 'second', 'namesake', 'cats', 'dogs', 'made'];
    const redis = await startSingle();
    const boot = () =>
      start({
        options: { redis: redisOption(redis.address) },
        imports: [Repository, Repository, Namesake, Cats, Dogs].map((type, index) => feature(names[index]!, type)),
        providers: [{ provide: 'made', useFactory: () => new Repository('made') }],
      });
    try {
      const apps = [await boot(), await boot()];
      for (const { get } of apps) {
        for (const name of names) expect((await get<Repository>(name).find()).table).toBe(name);
      }
      expect(apps[1]!.cache.stats()).toMatchObject({ loads: 0, redisHits: names.length });
      for (const { module } of apps) await module.close();
    } finally {
      await redis.stop();
    }
  });
});
