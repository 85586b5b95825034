import { describe, expect } from '@jest/globals';
import { untilLeaseAwaited } from '../release/redis-state.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { gate } from '../support/gate.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { deploy, World } from './release.js';

/** `Pages` reaches `Users` without injecting it, so only the entry that it reads can tell it of a change. */
const release = (v: string, options = '') => `
  @Injectable() class Users {
    @Cacheable({ key: 'user', tags: ['users'], ${options} }) async find() { return world.load('${v}') }
  }
  @Injectable() class Editor { @CachePut({ key: 'user' }) async save() { return 'saved by ${v}' } }
  @Injectable() class Pages {
    constructor(private modules: ModuleRef) {}
    @Cacheable() async find() { return 'page of ' + (await this.modules.get('it').find()) }
  }
  export const app = {
    providers: [{ provide: 'it', useClass: Users }, { provide: 'editor', useClass: Editor }, { provide: 'pages', useClass: Pages }],
  };`;

async function rollOut(fleet: Fleet, options = '') {
  const world = new World();
  const start = (v: string) => deploy(fleet, world, release(v, options));
  return { world, start, old: await start('v1'), next: await start('v2') };
}

describe.each([
  ['one server', startSingle],
  ['a Cluster', startCluster],
])('two releases on %s', (_, startRedis) => {
  const scenario = withSharedRedis(() => startRedis());

  scenario('each load once, however they take turns', async (fleet) => {
    const { world, old, next } = await rollOut(fleet, 'memory: false');
    for (let turn = 0; turn < 10; turn++) expect([await old.call(), await next.call()]).toEqual(['v1', 'v2']);
    expect(world.loads).toBe(2);
  });

  scenario('leave room for a third, which replaces the oldest', async (fleet) => {
    const { world, start, old, next } = await rollOut(fleet, 'memory: false');
    await old.call();
    const third = await start('v3');
    for (let turn = 0; turn < 5; turn++) expect([await next.call(), await third.call()]).toEqual(['v2', 'v3']);
    const fourth = await start('v4');
    for (let turn = 0; turn < 5; turn++) expect([await third.call(), await fourth.call()]).toEqual(['v3', 'v4']);
    expect(world.loads).toBe(4);
  });

  const INVALIDATIONS: Record<string, (cache: any) => Promise<unknown>> = {
    delete: (cache) => cache.delete('user'),
    expire: (cache) => cache.expire('user'),
    invalidateTags: (cache) => cache.invalidateTags('users'),
    clear: (cache) => cache.clear(),
  };
  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`${name} on either reaches both`, async (fleet) => {
      const { world, old, next } = await rollOut(fleet, 'memory: false');
      for (const [index, { cache }] of [old, next, old].entries()) {
        expect([await old.call(), await next.call(), world.loads]).toEqual(['v1', 'v2', 2 * index + 2]);
        await invalidate(cache);
      }
    });
  }

  scenario(
    "the service's get, set and inspect share the method's entry, and not the other release's",
    async (fleet) => {
      const { start, old, next } = await rollOut(fleet);
      await old.call();
      expect([await next.cache.get('user'), await next.cache.inspect('user')]).toEqual([undefined, []]);
      expect(await next.call()).toBe('v2');
      const another = await start('v2');
      expect(await another.cache.inspect('user')).toMatchObject([{ variant: '', state: 'fresh' }]);
      expect(await another.cache.get('user')).toBe('v2');
      await old.cache.set('user', 'by hand');
      expect(await (await start('v2')).call()).toBe('by hand');
    },
  );

  scenario('a @CachePut fills the entry for its own release', async (fleet) => {
    const { start, old, next } = await rollOut(fleet);
    await (await old.provider('editor')).save();
    expect([await (await start('v1')).call(), await next.call()]).toEqual(['saved by v1', 'v2']);
  });

  scenario('an outer entry goes with the code of an inner one', async (fleet) => {
    const { world, start, old, next } = await rollOut(fleet);
    const pagesOf = async ({ cache, provider, stored }: typeof old) => [
      await stored((await provider('pages')).find()),
      await stored(cache.getOrLoad('site', async () => `site with ${await (await provider('pages')).find()}`)),
    ];
    expect(await pagesOf(old)).toEqual(['page of v1', 'site with page of v1']);
    expect(await pagesOf(next)).toEqual(['page of v2', 'site with page of v2']);
    const another = await start('v2');
    expect([await another.cache.get('site'), world.loads]).toEqual(['site with page of v2', 2]);
  });

  scenario("those who waited for the other release's load share one of their own", async (fleet) => {
    const { world, start, old, next } = await rollOut(fleet);
    const others = [next, await start('v2'), await start('v2')];
    const [first, second] = [gate(), gate()];
    world.hook = () => (world.loads === 1 ? first : second).opened;
    const loading = old.call();
    await until(() => world.loads === 1);
    const waiting = Promise.all([
      ...others.map(({ call }) => call()),
      next.cache.getOrLoad('user', () => world.load('v2')),
    ]);
    await until(() => others.every(({ cache }) => cache.stats().misses > 0));
    first.open();
    expect(await loading).toBe('v1');
    await untilLeaseAwaited(fleet);
    second.open();
    expect([await waiting, world.loads]).toEqual([['v2', 'v2', 'v2', 'v2'], 2]);
  });

  scenario("the other release's entry is no stale value", async (fleet) => {
    const { world, old, next } = await rollOut(fleet, `logicalTtl: '1m', staleIfError: '1h'`);
    await old.call();
    await old.cache.expire('user');
    world.hook = () => Promise.reject(new Error('down'));
    await expect(next.call()).rejects.toThrow('down');
    expect(await old.call()).toBe('v1');
  });

  scenario('an app with no cached method reads the entries of any, but keeps none for a lazy module', async (fleet) => {
    const { old } = await rollOut(fleet);
    await old.call();
    const { cache } = await fleet.start();
    expect(await cache.get('user')).toBe('v1');
    expect(await cache.inspect('user')).toMatchObject([{ inRedis: true, inMemory: false }]);
  });
});
