import { AsyncResource } from 'node:async_hooks';
import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilStored, type Instance } from '../support/instance.js';
import { Page, ROW_INVALIDATIONS } from '../support/page.js';
import { countRoundTrips, untilQuiet } from '../support/round-trips.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { until } from '../support/until.js';

const tagged = { tags: ['rows'] };
const { set: _, ...REMOVALS } = { ...INVALIDATIONS, ...ROW_INVALIDATIONS };

/** Sets the row inside a transaction, and runs `outside` before that ends. */
function setWhile({ cache }: Instance, row: Row, outside: () => Promise<unknown>): Promise<void> {
  const runOutside = AsyncResource.bind(outside);
  return cache.transaction(async () => {
    await cache.set(row.key, row.value, row.policy);
    await runOutside();
  });
}

const getOn = (instances: Instance[], { key }: Row) => Promise.all(instances.map(({ cache }) => cache.get(key)));

/** A `set` waits for its transaction's end. What others invalidate meanwhile may be newer, so it becomes a delete. */
export function transactionWrites(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(REMOVALS)) {
    for (const place of ['here', 'elsewhere']) {
      scenario(`is a miss after ${name} from outside, ${place}`, async (fleet) => {
        const [a, b] = await fleet.pair();
        const row = new Row(tagged);
        await setWhile(a, row, () => invalidate(place === 'here' ? a : b, row));
        expect(await getOn([a, b], row)).toEqual([undefined, undefined]);
      });
    }

    scenario(`stands after the transaction's own earlier ${name}`, async (fleet) => {
      const [a, b] = await fleet.pair();
      const row = new Row(tagged);
      await a.cache.transaction(async () => {
        await invalidate(a, row);
        await a.cache.set(row.key, row.value, row.policy);
      });
      expect(await getOn([a, b], row)).toEqual(['v1', 'v1']);
    });
  }

  scenario('stands after an invalidation of something else from outside', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row(tagged);
    const others = () => [a, b].flatMap(({ cache }) => [cache.delete('row:2'), cache.invalidateTags('others')]);
    await setWhile(a, row, () => Promise.all(others()));
    expect(await getOn([a, b], row)).toEqual(['v1', 'v1']);
  });
}

/** A transaction's end is right whenever its messages arrive, and whatever is read between its round trips. */
export function transactionsAcrossInstances(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(REMOVALS)) {
    scenario(`makes a set a miss after ${name} elsewhere, whose message is held up`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const row = new Row(tagged);
      a.proxy.silence('subscribers');
      let invalidation: Promise<unknown> | undefined;
      const ending = setWhile(a, row, () => (invalidation = invalidate(b, row)));
      await until(() => invalidation);
      await untilQuiet(a.proxy);
      expect(await b.cache.get(row.key)).toBeUndefined();
      a.proxy.heal();
      await ending;
      expect(await getOn([a, b], row)).toEqual([undefined, undefined]);
    });
  }

  for (const [name, invalidate] of Object.entries(REMOVALS)) {
    scenario(
      `does not put a set on top of ${name} elsewhere while the transaction's end is on its way`,
      async (fleet) => {
        const [a, b] = [await fleet.startProxied(), await fleet.start()];
        const row = new Row(tagged);
        const work = async () => {
          await a.cache.delete('list');
          await a.cache.set(row.key, row.value, row.policy);
        };
        await countRoundTrips(
          a.proxy,
          () => a.cache.transaction(work),
          () => invalidate(b, row),
        );
        expect(await b.cache.get(row.key)).toBeUndefined();
      },
    );
  }

  for (const name of ['invalidateTags', 'delete', 'set'] as const) {
    scenario(`leaves no old page after ${name} of its price and then a delete of the page`, async (fleet) => {
      const writer = await fleet.startProxied();
      const price = new Row(tagged);
      const page = new Page(price);
      await page.read(writer);
      await untilStored(writer);
      price.value = 'v2';
      const write = async () => {
        await INVALIDATIONS[name](writer, price);
        await writer.cache.delete(page.key);
      };
      // It must not wait for the lease of a `set` whose next round is being held.
      const refill = async () => {
        const reader = await fleet.start({ defaults: { maxWait: 0 } });
        await page.read(reader);
        await untilStored(reader);
      };
      await countRoundTrips(writer.proxy, () => writer.cache.transaction(write), refill);
      expect(await page.readOn(await fleet.start(), writer)).toEqual(['page of v2', 'page of v2']);
    });
  }
}
