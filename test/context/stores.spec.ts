import { AsyncLocalStorage } from 'node:async_hooks';
import { describe, expect, it } from '@jest/globals';
import { ConsoleLogger, Injectable, Logger, Scope, SetMetadata } from '@nestjs/common';
import { pino as createPino } from 'pino';
import { gate, start } from '../nest/harness.js';

const USER = Symbol('user');

class WithFields {
  constructor(
    public user: string,
    public other: number,
  ) {}

  getUser() {
    return this.user;
  }
}

class WithPrivateFields {
  readonly #user: string;
  constructor(user: string) {
    this.#user = user;
  }

  get user() {
    return this.#user;
  }

  getUser() {
    return this.#user;
  }
}

class WithMap {
  readonly values = new Map<string, unknown>();
  constructor(user: string, other: number) {
    this.values.set('user', user).set('other', other);
  }
}

/** A cached read of one key, whose loader gives what `read` makes of the caller's store. */
async function reading(read: (store: any, storage: AsyncLocalStorage<any>) => unknown, options = {}, policy = {}) {
  const storage = new AsyncLocalStorage<any>();
  const { cache, logs } = await start({ options: typeof options === 'function' ? options(storage) : options });
  const load = async () => (await Promise.resolve(), read(storage.getStore(), storage));
  const call = (store: unknown) => storage.run(store, () => cache.getOrLoad('answer:1', load, policy));
  const answers = async (...stores: unknown[]) => {
    const results = [];
    for (const store of stores) results.push(await call(store));
    return results;
  };
  return { cache, logs, storage, call, answers, loads: () => cache.stats().loads };
}

describe('a load that reads the async context', () => {
  it.each<[string, (user: string, other: number) => unknown, (store: any) => unknown]>([
    ['a field', (user, other) => ({ user, other }), (store) => store.user],
    ['an object in a field', (name, other) => ({ user: { name }, other }), (store) => store.user.name],
    ['a symbol', (user, other) => ({ [USER]: user, other }), (store) => store[USER]],
    ['a string', (user) => user, (store) => store],
    ['a list', (user) => [user], (store) => store[0]],
    ['a Map', (user, other) => new Map<string, unknown>(Object.entries({ user, other })), (store) => store.get('user')],
    ['a Map in a field', (user, other) => new WithMap(user, other), (store) => store.values.get('user')],
    ['a method', (user, other) => new WithFields(user, other), (store) => store.getUser()],
    ['a getter of a private field', (user) => new WithPrivateFields(user), (store) => store.user],
    ['an inherited field', (user, other) => Object.assign(Object.create({ user }), { other }), (store) => store.user],
    ['a frozen object', (user, requestId) => Object.freeze({ user, requestId }), (store) => store.user],
    ['a copy', (user, requestId) => ({ user, requestId }), (store) => ({ ...store }).user],
    ['a clone', (user, requestId) => ({ user, requestId }), (store) => structuredClone(store).user],
    ['the entries of a Map', (user) => new Map([['user', user]]), (store) => [...store.values()][0]],
  ])('is shared only among equal callers, by %s', async (_name, storeOf, read) => {
    const { answers, loads, logs } = await reading(read);
    const users = ['ann', 'bob', 'ann', 'eve', 'bob', 'eve'];
    expect(await answers(...users.map(storeOf))).toEqual(users);
    expect([loads(), logs]).toEqual([3, []]);
  });

  it.each<[string, (store: any) => unknown]>([
    ['a read', (store) => store?.admin === true],
    ['"in"', (store) => 'admin' in (store ?? {})],
    ['Object.hasOwn', (store) => Object.hasOwn(store ?? {}, 'admin')],
    ['Object.keys', (store) => Object.keys(store ?? {}).includes('admin')],
    ['a copy', (store) => ({ ...store }).admin === true],
  ])('notices a field that only some callers have, by %s', async (_name, read) => {
    for (const order of [
      [true, false, undefined],
      [false, undefined, true],
      [undefined, true, false],
    ]) {
      const { answers } = await reading(read);
      const stores = order.map((admin) => (admin === undefined ? undefined : { name: 'ann', ...(admin && { admin }) }));
      expect(await answers(...stores, ...stores)).toEqual([...order, ...order].map(Boolean));
    }
  });

  it('tells two storages apart', async () => {
    const second = new AsyncLocalStorage<string>();
    const { call } = await reading((store) => `${store} ${second.getStore()}`);
    expect(await second.run('b', () => call('a'))).toBe('a b');
    expect(await second.run('a', () => call('b'))).toBe('b a');
    expect(await call('a')).toBe('a undefined');
  });

  it('may return the store', async () => {
    const { answers, loads, logs } = await reading((store) => ({ me: store }));
    const users = ['ann', 'bob', 'ann', 'bob'];
    expect(await answers(...users.map((user) => ({ user })))).toEqual(users.map((user) => ({ me: { user } })));
    expect([loads(), logs]).toEqual([2, []]);
  });

  it('sees the very store, and leaves it as it was', async () => {
    const store = Object.assign(new WithFields('ann', 1), { [USER]: 1 });
    const before = Object.getOwnPropertyDescriptors(store);
    const { call } = await reading((seen) => [
      seen === store,
      seen instanceof WithFields,
      Object.keys(seen),
      seen.user,
    ]);
    expect(await call(store)).toEqual([true, true, ['user', 'other'], 'ann']);
    expect(Object.getOwnPropertyDescriptors(store)).toEqual(before);
    expect(Object.getPrototypeOf(store)).toBe(WithFields.prototype);
  });

  it('does not count what the load put there itself', async () => {
    const { answers, loads } = await reading((store, storage) => {
      store.step = Math.random();
      store.added = Math.random();
      return [store.step > 0 && store.added > 0, storage.run({ user: 'system' }, () => storage.getStore().user)];
    });
    const stores: any[] = ['ann', 'bob'].map((user, step) => ({ user, step }));
    expect(await answers(...stores)).toEqual([
      [true, 'system'],
      [true, 'system'],
    ]);
    expect(loads()).toBe(1);
    expect(stores[0].added).toBeGreaterThan(0);
  });

  it("does not count what the caller's other code reads meanwhile", async () => {
    const { call, loads } = await reading(async (store) => (await new Promise(setImmediate), store.tenant));
    for (const user of ['ann', 'bob']) {
      const store = { tenant: 'north', user };
      const pending = call(store);
      for (let turn = 0; turn < 20; turn++) await Promise.resolve(store.user);
      expect(await pending).toBe('north');
    }
    expect(loads()).toBe(1);
  });

  it('is not stored if its caller changes a field between two of its reads', async () => {
    const [hasRead, hasChanged] = [gate(), gate()];
    const { call, logs, cache } = await reading(async (store) => {
      const first = store.tenant;
      hasRead.open();
      await hasChanged.opened;
      return [first, store.tenant];
    });
    const store = { tenant: 'north' };
    const pending = call(store);
    await hasRead.opened;
    store.tenant = 'south';
    hasChanged.open();
    expect([await pending, await call({ tenant: 'north' })]).toEqual([
      ['north', 'south'],
      ['north', 'north'],
    ]);
    expect([cache.stats().unstorable.context, logs]).toEqual([1, [expect.stringMatching(/'tenant'.* changed/)]]);
  });

  it('is stored if it changes an object in a field itself', async () => {
    const { answers, loads, logs } = await reading((store) => [store.usage.queries++, store.usage.queries]);
    await answers({ usage: { queries: 0 } }, { usage: { queries: 0 } });
    expect([loads(), logs]).toEqual([1, []]);
  });

  const logger = () => ({ info() {}, warn() {}, error() {}, id: Math.random() });
  it.each<[string, () => object]>([
    ['requestId', () => ({ requestId: Math.random() })],
    ['correlation_id', () => ({ correlation_id: Math.random() })],
    ['traceId', () => ({ traceId: Math.random() })],
    ['logger', () => ({ logger: logger() })],
    ['audit', () => ({ audit: logger() })],
    ['tx', () => ({ tx: { id: Math.random(), query() {} } })],
  ])('is not split by the field %s', async (field, storeOf) => {
    const { answers, loads, logs } = await reading((store) => void store?.[field]);
    await answers(storeOf(), storeOf(), storeOf());
    expect([loads(), logs]).toEqual([1, []]);
  });

  it('is split by data in a field that is named like a handle', async () => {
    const { answers } = await reading((store) => store.transaction.amount);
    expect(await answers({ transaction: { amount: 1 } }, { transaction: { amount: 2 } })).toEqual([1, 2]);
  });

  it.each<[string, (id: number) => object, (store: any) => unknown]>([
    ['New Relic', (id) => ({ _transaction: { id }, _segment: { id }, _extras: {} }), (store) => store._segment],
    ['Elastic', (id) => ({ _trans: { id }, _spans: [], _values: new Map() }), (store) => store._trans],
  ])('is not split by a store in the form that %s keeps', async (_name, storeOf, read) => {
    const { answers, loads } = await reading((store) => void read(store));
    await answers(storeOf(1), storeOf(2));
    expect(loads()).toBe(1);
  });

  it('is split by the attributes in a store of @nestjs/observe, but not by its spans', async () => {
    const job = Symbol('nestjs.observe.activeJob');
    const storeOf = (id: number, tenant: string) =>
      new Map<unknown, unknown>([
        ['traceId', id],
        ['#registryKey', id],
        ['#caller', id],
        [job, { id }],
        ['tenant', tenant],
      ]);
    // It copies the store around each call of a provider.
    const { answers, loads } = await reading((store) => new Map(store.entries()).get('tenant'));
    expect(await answers(storeOf(1, 'a'), storeOf(2, 'b'), storeOf(3, 'a'))).toEqual(['a', 'b', 'a']);
    expect(loads()).toBe(2);
  });

  it("is not split by dd-trace's kind of storage", async () => {
    class DatadogStorage extends AsyncLocalStorage<{ span: number }> {}
    const spans = new DatadogStorage();
    const { call, loads } = await reading(() => void spans.getStore()!.span);
    for (const span of [1, 2]) await spans.run({ span }, () => call(undefined));
    expect(loads()).toBe(1);
  });

  it("is not split by what Nest's logger reads", async () => {
    const { storage, answers, loads } = await reading((store) => (new Logger().warn('loading'), store.tenant));
    const lines: string[] = [];
    Logger.overrideLogger({ log() {}, error() {}, warn: () => lines.push(storage.getStore().user) });
    await answers({ tenant: 'north', user: 'ann' }, { tenant: 'north', user: 'bob' });
    expect([loads(), lines]).toEqual([1, ['ann']]);
  });

  it('is not split by what an injected logger reads, unlike another provider with "error"', async () => {
    const storage = new AsyncLocalStorage<{ user: string }>();
    const me = () => storage.getStore()!.user;
    const lines: string[] = [];
    @Injectable({ scope: Scope.TRANSIENT })
    class AppLogger extends ConsoleLogger {
      protected override printMessages() {
        lines.push(me());
      }
    }
    @Injectable({ scope: Scope.REQUEST })
    class Settings {
      private readonly values = { debug: false };
      get debug() {
        return this.values.debug;
      }
    }
    const pino = createPino({ mixin: () => ({ user: me() }) }, { write: (line) => lines.push(JSON.parse(line).user) });
    const replies = { info: me, warn: me, error: me };
    const { cache, module } = await start({
      providers: [AppLogger, Settings, { provide: 'pino', useValue: pino }, { provide: 'replies', useValue: replies }],
    });
    const own = await module.resolve(AppLogger);
    for (const user of ['ann', 'bob']) {
      await storage.run({ user }, async () => {
        await cache.getOrLoad('logged', () => (own.warn('loading'), pino.info('loading'), 1));
        expect(await cache.getOrLoad('reply', () => replies.error())).toBe(user);
      });
    }
    expect(lines).toEqual(['ann', 'ann']);
  });

  const owners = new WeakMap<object, string>();
  const token = (user: string) => {
    const store = {};
    owners.set(store, user);
    return store;
  };
  it.each<[string, (user: string) => unknown, (store: any) => unknown, string]>([
    ['a connection', (user) => ({ db: { query: () => user } }), (store) => store.db.query(), "['db']"],
    ['a private field', (user) => new WithPrivateFields(user), (store) => store.getUser(), "['getUser']"],
    ['a key of a WeakMap', token, (store) => owners.get(store), '[thatStorage]'],
    ['a proxy', (user) => new Proxy({}, { get: () => user }), (store) => store.user, '[thatStorage]'],
  ])('is not stored if it reads %s, and says how to share it', async (_name, storeOf, read, cure) => {
    const { answers, call, cache, logs } = await reading(read);
    const users = ['ann', 'bob', 'ann'];
    expect(await answers(...users.map(storeOf))).toEqual(users);
    expect(await Promise.all(users.map((user) => call(storeOf(user))))).toEqual(users);
    expect(cache.stats().unstorable.context).toBe(4);
    expect(logs).toEqual([expect.stringContaining(`ignore: { context: ${cure} }`)]);
    expect(logs[0]).toMatch(/"answer" is not cached.*stores\.spec\.ts/);
  });

  it.each<[string, (storage: AsyncLocalStorage<unknown>) => object, object]>([
    ['the name of the field', () => ({ ignore: { context: ['user'] } }), {}],
    ["the store's class", () => ({ ignore: { context: ['WithFields'] } }), {}],
    ['the storage', (storage) => ({ ignore: { context: [storage] } }), {}],
    ['partition: false', () => ({}), { partition: false }],
  ])('is shared regardless under %s', async (_name, options, policy) => {
    const { answers } = await reading((store) => store.user, options, policy);
    expect(await answers(new WithFields('ann', 1), new WithFields('bob', 2))).toEqual(['ann', 'ann']);
  });

  it("leaves the metadata on a logger's methods", async () => {
    class Audit {
      @SetMetadata('event', 'audit')
      warn() {}
      debug() {}
      error() {}
    }
    const { get } = await start({ providers: [Audit] });
    expect(Reflect.getMetadata('event', get(Audit).warn)).toBe('audit');
  });

  it('compares a singleton provider by its token', async () => {
    const storage = new AsyncLocalStorage<any>();
    const providers = ['north', 'south'].map((name) => ({ provide: name, useValue: { query: () => name } }));
    const { cache, get, logs } = await start({ providers });
    const read = () => cache.getOrLoad('row:1', () => storage.getStore().db.query());
    for (const name of ['north', 'south', 'north', 'south'])
      expect(await storage.run({ db: get(name) }, read)).toBe(name);
    expect([cache.stats().loads, logs]).toEqual([2, []]);
  });

  it('names a field that is new in every call, but not a user', async () => {
    const { answers, logs } = await reading((store) => [store.user, store.startedAt > 0]);
    await answers(...Array.from({ length: 40 }, (_, index) => ({ user: `secret ${index}`, startedAt: index + 1 })));
    expect(logs).toEqual([expect.stringContaining("ignore: { context: ['startedAt'] }")]);
    expect(logs[0]).not.toContain('secret');
  });

  it('refuses a bad ignore.context', async () => {
    await expect(start({ options: { ignore: { context: [1 as any] } } })).rejects.toThrow(/"ignore\.context"/);
  });
});

describe('the watch of AsyncLocalStorage', () => {
  const methods = () => Object.getOwnPropertyDescriptors(AsyncLocalStorage.prototype);

  it('ends with the app', async () => {
    const before = [methods(), Logger.prototype.warn];
    const { module } = await start({});
    expect(methods()).not.toEqual(before[0]);
    await module.close();
    expect([methods(), Logger.prototype.warn]).toEqual(before);
  });

  it('stops start-up if it cannot be put in place', async () => {
    Object.defineProperty(AsyncLocalStorage.prototype, 'getStore', { writable: false });
    try {
      await expect(start({})).rejects.toThrow(/AsyncLocalStorage cannot be watched/);
    } finally {
      Object.defineProperty(AsyncLocalStorage.prototype, 'getStore', { writable: true });
    }
  });
});
