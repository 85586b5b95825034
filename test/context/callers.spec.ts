import { AsyncLocalStorage } from 'node:async_hooks';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { ForbiddenException, Injectable, NotFoundException } from '@nestjs/common';
import { Cacheable, CacheableMany, CachePut, type CacheableOptions } from 'nestjs-cache-guard';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { gate, start } from '../nest/harness.js';
import { command, redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const storage = new AsyncLocalStorage<{ user: string; requestId: number }>();
const as = <T>(user: string, work: () => T) => storage.run({ user, requestId: Math.random() }, work);
const me = () => storage.getStore()!.user;

let redis: Awaited<ReturnType<typeof startSingle>>;
beforeAll(async () => void (redis = await startSingle()));
afterAll(() => redis.stop());
let namespaces = 0;

describe.each(['in memory', 'on Redis'])('callers with different contexts, %s', (tier) => {
  async function shop(options: CacheableOptions = {}) {
    const source = { version: 1, runs: [] as string[], wait: async (_user: string): Promise<unknown> => undefined };

    @Injectable()
    class Orders {
      @Cacheable({ key: () => 'orders', ...options })
      async mine() {
        const user = me();
        source.runs.push(user);
        await source.wait(user);
        if (user === 'guest') throw new ForbiddenException();
        if (user === 'nobody') throw new NotFoundException();
        return `${user} ${source.version}`;
      }

      @Cacheable()
      async page() {
        return `page of ${await this.mine()}`;
      }

      @Cacheable()
      async systemPage() {
        return as('system', () => this.mine());
      }

      @CacheableMany()
      async many(ids: number[]) {
        source.runs.push(`${me()} ${ids}`);
        return new Map(ids.map((id) => [id, `${me()} ${id}`]));
      }

      @CachePut({ key: () => 'orders' })
      async replace() {
        return `${me()} replaced`;
      }
    }
    const module = tier === 'on Redis' ? { redis: redisOption(redis.address), namespace: `n${namespaces++}` } : {};
    const instance = async () => {
      const app = await start({ providers: [Orders], options: module });
      const stored = () => app.get(Cache)['store'].drain();
      return { ...app, orders: app.get(Orders), stored };
    };
    const first = await instance();
    return { ...first, source, instance, mine: (user: string) => as(user, () => first.orders.mine()) };
  }

  it('each load once in a stampede', async () => {
    const { mine, source } = await shop();
    const users = Array.from({ length: 300 }, (_, index) => `user${index % 3}`);
    expect(await Promise.all(users.map(mine))).toEqual(users.map((user) => `${user} 1`));
    expect(source.runs.toSorted()).toEqual(['user0', 'user1', 'user2']);
  });

  it("do not get one another's errors, cached or not", async () => {
    for (const users of [
      ['guest', 'nobody', 'ann'],
      ['nobody', 'ann', 'guest'],
      ['ann', 'guest', 'nobody'],
    ]) {
      const { mine } = await shop();
      const expected = users.map((user) => ({ guest: 403, nobody: 404 })[user] ?? 'ann 1');
      const answers = () => Promise.all(users.map((user) => mine(user).catch((error) => error.status)));
      expect([await answers(), await answers()]).toEqual([expected, expected]);
    }
  });

  it('do not wait for a load that has read another user', async () => {
    const { mine, source } = await shop();
    const slow = gate();
    source.wait = async (user) => user === 'ann' && slow.opened;
    const anns = mine('ann');
    await until(() => source.runs.length === 1);
    expect(await mine('bob')).toBe('bob 1');
    slow.open();
    expect([await anns, await mine('bob'), source.runs]).toEqual(['ann 1', 'bob 1', ['ann', 'bob']]);
  });

  it('are all reached by an invalidation of the key or of a tag', async () => {
    const { mine, source, cache } = await shop({ tags: ['all'] });
    for (const invalidate of [() => cache.delete('orders'), () => cache.invalidateTags('all'), () => cache.clear()]) {
      for (const user of ['ann', 'bob']) await mine(user);
      source.version++;
      await invalidate();
      for (const user of ['bob', 'ann']) expect(await mine(user)).toBe(`${user} ${source.version}`);
    }
  });

  it.each([
    ['loads', []],
    ['hits', ['ann', 'bob']],
  ])('pass their inputs on to an outer entry, when the inner one %s', async (_name, warmed) => {
    const { orders, mine, source, cache } = await shop();
    for (const user of warmed) await mine(user);
    for (const user of ['bob', 'ann', 'bob', 'ann'])
      expect(await as(user, () => orders.page())).toBe(`page of ${user} 1`);
    expect([source.runs.length, cache.stats().names['Orders.page']!.loads]).toEqual([2, 2]);
  });

  it('pass them on from a load that the outer one joined', async () => {
    const { orders, mine, source, cache } = await shop();
    const slow = gate();
    source.wait = () => slow.opened;
    const pending = [mine('ann'), as('ann', () => orders.page())];
    await until(() => cache.stats().coalesced === 1);
    slow.open();
    await Promise.all(pending);
    expect(await as('bob', () => orders.page())).toBe('page of bob 1');
  });

  it('share an outer entry whose loader chose the context itself', async () => {
    const { orders, cache } = await shop();
    for (const user of ['ann', 'bob']) expect(await as(user, () => orders.systemPage())).toBe('system 1');
    expect(cache.stats().names['Orders.systemPage']!.loads).toBe(1);
  });

  it('have their own entries in a batch, loaded in one call', async () => {
    const { orders, source } = await shop();
    for (const user of ['ann', 'bob', 'ann', 'bob']) {
      expect([...(await as(user, () => orders.many([1, 2]))).values()]).toEqual([`${user} 1`, `${user} 2`]);
    }
    expect(source.runs).toEqual(['ann 1,2', 'bob 1,2']);
  });

  it('find only their own with get', async () => {
    const { mine, cache } = await shop();
    for (const user of ['ann', 'bob']) await mine(user);
    const found = await Promise.all(['ann', 'bob', 'eve'].map((user) => as(user, () => cache.get('orders'))));
    expect(found).toEqual(['ann 1', 'bob 1', undefined]);
  });

  it("do not get another's refresh or put", async () => {
    const { mine, orders, cache } = await shop();
    await as('ann', () => cache.refresh('orders', () => `${me()} refreshed`));
    expect([await mine('bob'), await mine('ann')]).toEqual(['bob 1', 'ann refreshed']);
    await as('ann', () => orders.replace());
    expect([await mine('bob'), await mine('ann')]).toEqual(['bob 1', 'ann replaced']);
  });

  it.each<CacheableOptions>([{ logicalTtl: '10s' }, { strategy: 'refresh-ahead', ttl: '12s' }])(
    'are refreshed in their own contexts under %j',
    async (options) => {
      const { mine, source, clock, stored } = await shop(options);
      for (const user of ['ann', 'bob', 'ann', 'bob']) await mine(user);
      await stored();
      source.version++;
      await clock.advance('11s');
      for (const user of ['bob', 'ann']) expect(await mine(user)).toMatch(user);
      await until(async () => (await mine('ann')) === 'ann 2' && (await mine('bob')) === 'bob 2');
      expect(await mine('eve')).toBe('eve 2');
    },
  );

  it('get only their own stale value when the source fails', async () => {
    const { mine, source, cache } = await shop({ staleIfError: '1h' });
    for (const user of ['ann', 'bob']) await mine(user);
    await cache.expire('orders');
    source.wait = () => Promise.reject(new Error('down'));
    const answers = await Promise.all(['eve', 'bob', 'ann'].map((user) => mine(user).catch(({ message }) => message)));
    expect(answers).toEqual(['down', 'bob 1', 'ann 1']);
  });

  if (tier === 'in memory') return;

  it.each([{}, { memory: false }])('find their own entries from another instance under %j', async (options) => {
    const { mine, source, instance, stored } = await shop(options);
    for (const user of ['ann', 'bob']) await mine(user);
    await stored();
    const { orders } = await instance();
    for (const user of ['bob', 'eve', 'ann']) expect(await as(user, () => orders.mine())).toBe(`${user} 1`);
    expect(source.runs).toEqual(['ann', 'bob', 'eve']);
  });

  it('each load once in a stampede over two instances', async () => {
    const { orders, source, instance } = await shop();
    const both = [orders, (await instance()).orders];
    const users = Array.from({ length: 120 }, (_, index) => `user${index % 3}`);
    const answers = await Promise.all(users.map((user, index) => as(user, () => both[index % 2]!.mine())));
    expect(answers).toEqual(users.map((user) => `${user} 1`));
    expect(source.runs.toSorted()).toEqual(['user0', 'user1', 'user2']);
  });

  it('leave no value of the context in a key', async () => {
    const { mine, stored } = await shop();
    for (const user of ['first-secret', 'second-secret']) await mine(user);
    await stored();
    const keys = `${await command(redis.servers[0]!, 'KEYS', '*')}`;
    expect([keys.includes('orders'), keys.includes('secret')]).toEqual([true, false]);
  });
});

describe.each(['in memory', 'on Redis'])('a value that is written for a method that checks its caller, %s', (tier) => {
  let loads: number;

  @Injectable()
  class Salaries {
    @Cacheable({ key: 'salary' })
    async read() {
      loads++;
      if (me() !== 'admin') throw new ForbiddenException();
      return 100;
    }

    @CachePut({ key: 'salary' })
    async raise() {
      return 100;
    }
  }

  it.each(['@CachePut', 'set'])('by %s, is not given to those whom the method refuses', async (how) => {
    const options = tier === 'on Redis' ? { redis: redisOption(redis.address), namespace: `put-${namespaces++}` } : {};
    const reader = await start({ providers: [Salaries], options });
    const writer = tier === 'on Redis' ? await start({ providers: [Salaries], options }) : reader;
    const read = (user: string) => as(user, () => reader.get(Salaries).read());
    await read('admin');
    await (how === 'set' ? writer.cache.set('salary', 100) : writer.get(Salaries).raise());
    await reader.get(Cache).hearAll();
    for (let round = 0; round < 2; round++) await expect(read('guest')).rejects.toThrow(ForbiddenException);
    loads = 0;
    expect([await read('admin'), await read('admin'), loads]).toEqual([100, 100, 1]);
  });

  it('is not given to them before the method has ever run', async () => {
    @Injectable()
    class Roles {
      isAdmin() {
        return storage.getStore()!.user === 'admin';
      }
    }
    @Injectable()
    class Bonuses {
      constructor(private readonly roles: Roles) {}

      @Cacheable({ key: 'bonus' })
      async read() {
        if (!this.roles.isAdmin()) throw new ForbiddenException();
        return 5;
      }
    }
    const { cache, get } = await start({ providers: [Roles, Bonuses] });
    await cache.set('bonus', 5);
    await expect(as('guest', () => get(Bonuses).read())).rejects.toThrow(ForbiddenException);
  });

  it.each([
    ['null', () => null],
    ['a 404', () => Promise.reject(new NotFoundException())],
    ['an empty batch', () => new Map()],
  ])('is not given to them after a load that ended with %s before its check', async (_, missing) => {
    @Injectable()
    class Letters {
      @Cacheable({ key: (id: number) => `letter:${id}` })
      async read(id: number) {
        if (id === 0) return missing();
        if (storage.getStore()!.user !== 'admin') throw new ForbiddenException();
        return 'private';
      }
    }
    const { cache, get } = await start({ providers: [Letters] });
    await as('guest', () => get(Letters).read(0)).catch(() => undefined);
    await cache.set('letter:1', 'private');
    await expect(as('guest', () => get(Letters).read(1))).rejects.toThrow(ForbiddenException);
  });

  it('is not given to them if the check throws a plain error', async () => {
    const { cache } = await start({});
    const check = () => Promise.reject(new Error(`${me()} may not`));
    const read = () => as('guest', () => cache.getOrLoad('letter:1', check));
    await expect(read()).rejects.toThrow('guest may not');
    await cache.set('letter:1', 'private');
    await expect(read()).rejects.toThrow('guest may not');
  });

  it('is given to all with "partition: false"', async () => {
    @Injectable()
    class Notices {
      @Cacheable({ key: 'notice', partition: false })
      async read() {
        return storage.getStore()!.user;
      }
    }
    const { cache, get } = await start({ providers: [Notices] });
    await cache.set('notice', 'for all');
    expect(await as('guest', () => get(Notices).read())).toBe('for all');
  });
});

it('makes few variants of a key whose callers each change their context before the loader reads it', async () => {
  const { cache } = await start({});
  const read = (user: string) =>
    as(user, () => {
      const reading = cache.getOrLoad('key', () => Promise.resolve().then(me));
      storage.getStore()!.user = 'changed';
      return reading;
    });
  for (let call = 0; call < 60; call++) expect(await read('ann')).toBe('changed');
  expect((await cache.inspect('key')).length).toBe(17);
});
