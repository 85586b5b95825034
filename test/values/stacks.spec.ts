import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { CacheGuardApp } from '../../libs/cache-guard/src/nest/app.js';
import { start as startAlone } from '../nest/harness.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { startApp } from './app.js';
import { withDatabase } from './database.js';
import { SECRET, type Stack } from './stack.js';
import { STACKS } from './stacks/index.js';

const database = withDatabase();
const scenario = withSharedRedis(startSingle, { concurrent: false });
const notLoaded = (): never => {
  throw new Error('It should have been a hit');
};

describe.each(STACKS)('$name', ({ name: library, connect, cases, saves = [], usesClassTransformer }) => {
  let stacks: [Stack, Stack];
  beforeAll(async () => void (stacks = [await connect(database.url), await connect(database.url)]));
  afterAll(() => Promise.all(stacks.map((stack) => stack.close())));

  scenario('is found among the providers', async (fleet) => {
    const { app } = await startApp(fleet, stacks[0]);
    expect([...app.get(CacheGuardApp).databases.clients.values()].map(({ name }) => name)).toEqual([library]);
    expect(Object.keys(stacks[0].cases)).toEqual(cases);
  });

  describe.each(cases)('%s', (name) => {
    const start = (fleet: Fleet, side: 0 | 1) =>
      startApp(fleet, stacks[side], stacks[side].cases[name]!.load, usesClassTransformer);

    /** Each way to get the value, with the case of the instance that gave it. The second instance never loads. */
    async function* reads(fleet: Fleet) {
      const [a, b] = [await start(fleet, 0), await start(fleet, 1)];
      const [here, there] = stacks.map((stack) => stack.cases[name]!);
      yield [await a.cache.getOrLoad('value', here!.load), here!] as const;
      yield [await a.cache.getOrLoad('value', notLoaded), here!] as const;
      await untilStored(a);
      yield [await b.cache.get('value'), there!] as const;
      yield [await b.cache.getOrLoad('value', notLoaded), there!] as const;
      await b.cache.set('copy of a copy', await b.cache.get('value'));
      yield [await b.cache.get('copy of a copy'), there!] as const;
      yield [
        await (await start(fleet, 1)).cache.getOrLoad('value', notLoaded, { frozen: true }),
        there!,
        true,
      ] as const;
      expect([...a.logs, ...b.logs]).toEqual(Array(2).fill(`Watching the transactions of ${library}.`));
    }

    scenario('behaves as it does uncached, whatever the caller before did to its copy', async (fleet) => {
      const { load, check } = stacks[0].cases[name]!;
      const json = JSON.stringify(await load());
      await check(await load());
      for await (const [value, { check, change }, isFrozen] of reads(fleet)) {
        expect(JSON.stringify(value)).toBe(json);
        if (isFrozen) continue;
        await check(value);
        await change(value);
        expect(JSON.stringify(value)).not.toBe(json);
      }
    });

    scenario('is sent by a route as it is uncached, with nothing hidden in it', async (fleet) => {
      const [a, b] = [await start(fleet, 0), await start(fleet, 1)];
      const [, body] = await a.get('uncached');
      expect(body).toMatch(/Ann|First/);
      expect(body).not.toContain(SECRET);
      expect(await a.get('cached')).toEqual(['MISS', body]);
      await untilStored(a);
      for (const app of [a, a, a, b, b, b]) expect(await app.get('cached')).toEqual(['HIT', body]);
    });

    it('passes "verify" until it changes, and the field is then named as the app knows it', async () => {
      const { client, types, cases } = stacks[0];
      const { load, change } = cases[name]!;
      const { cache, clock, logs } = await startAlone({
        providers: [{ provide: 'client', useValue: client }],
        options: { types },
      });
      const changed = () => load().then(async (value) => (await change(value), value));
      for (const [verified, loader] of [load, load, changed].entries()) {
        await cache.getOrLoad('value', loader, { verify: 1 });
        await until(() => cache.stats().verified === verified);
        await clock.advance('1s');
        await nextTurn();
      }
      await until(() => logs.length > 0);
      expect(logs).toEqual([expect.stringMatching(/stale in the field/)]);
      expect(logs[0]).not.toMatch(/dataValues|_doc|(price|joined|_id)\./);
    });

    if (!saves.includes(name)) return;
    scenario('can be saved, which changes the row and not the cache', async (fleet) => {
      const json = JSON.stringify(await stacks[0].cases[name]!.load());
      let count = 0;
      for await (const [value, { rename }, isFrozen] of reads(fleet)) {
        expect(JSON.stringify(value)).toBe(json);
        if (isFrozen) continue;
        await rename!(value, `Ann ${++count}`);
        const { rows } = await database.sql.query(
          'SELECT name, password, (SELECT count(author_id)::int FROM books) FROM authors',
        );
        expect(rows).toEqual([{ name: `Ann ${count}`, password: SECRET, count: 2 }]);
      }
    });
  });
});
