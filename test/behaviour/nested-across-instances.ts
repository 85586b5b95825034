import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilInvalidated, untilStored } from '../support/instance.js';
import { Page, ROW_INVALIDATIONS } from '../support/page.js';
import { command } from '../support/redis-address.js';
import { untilQuiet } from '../support/round-trips.js';
import { Row } from '../support/row.js';
import { until } from '../support/until.js';

const tagged = { tags: ['rows'] };

/** What Redis may keep of a page whose builder has not heard everything, or is about to go. */
export function nestedAcrossInstances(scenario: Scenario): void {
  for (const [name, invalidate] of Object.entries(ROW_INVALIDATIONS)) {
    for (const depth of [2, 3]) {
      scenario(`keeps out of Redis, at depth ${depth}, an L1 value whose ${name} is held up`, async (fleet) => {
        const [a, b] = [await fleet.startProxied(), await fleet.start()];
        const price = new Row(tagged);
        const part = depth === 2 ? price : new Page(price, {}, 'section:1');
        const page = new Page(part);
        const old = await part.read(a);
        await untilStored(a);
        a.proxy.silence('subscribers');
        price.value = 'v2';
        await invalidate(b, price);
        expect(await page.read(a)).toBe(`page of ${old}`);
        await untilStored(a);
        expect(await page.read(b)).toMatch(/v2$/);
        a.proxy.heal();
        await untilInvalidated(a);
        expect(await page.read(a)).toMatch(/v2$/);
      });
    }

    scenario(`is void in Redis after ${name} in the middle of its load, however late the message`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const [price, rest] = [new Row(tagged), new Row()];
      const page = new Page({ read: async (instance) => [await price.read(instance), await rest.load()][0] });
      const release = rest.holdNextLoad();
      const slow = page.read(a);
      await until(() => rest.loads > 0);
      a.proxy.silence('subscribers');
      price.value = 'v2';
      await invalidate(b, price);
      release();
      await slow;
      await untilStored(a);
      expect(await page.read(b)).toBe('page of v2');
    });

    scenario(`is right at once after ${name} with memory: false, although L1 has the old price`, async (fleet) => {
      const [a, b] = [await fleet.startProxied(), await fleet.start()];
      const price = new Row(tagged);
      const page = new Page(price, { memory: false });
      await price.read(a);
      expect([await page.readOn(a, a), page.loads]).toEqual([['page of v1', 'page of v1'], 1]);
      a.proxy.silence('subscribers');
      price.value = 'v2';
      await invalidate(b, price);
      expect([await price.read(a), await page.read(a)]).toEqual(['v1', 'page of v2']);
    });
  }

  scenario("keeps the record of the price's writes for as long as the page", async (fleet) => {
    const a = await fleet.startProxied();
    const price = new Row({ ttl: '1s' });
    await new Page(price, { ttl: '1h', jitter: 0 }).read(a);
    await untilQuiet(a.proxy);
    const record = (await fleet.keys()).find((key) => key.endsWith(`${price.key}}:g`))!;
    const lifeOn = (server: { port: number }) => command<number>(server, 'TTL', record).catch(() => 0);
    expect(Math.max(...(await Promise.all(fleet.topology.servers.map(lifeOn))))).toBeGreaterThan(3500);
  });

  scenario('is stored although the app closes as soon as the caller has it', async (fleet) => {
    const [a, b] = [await fleet.startProxied(), await fleet.start()];
    const price = new Row(tagged);
    await price.read(a);
    const page = new Page({ read: (instance) => (a.proxy.holdCommands(), price.read(instance)) });
    await page.read(a);
    expect(await b.cache.get(page.key)).toBeUndefined();
    let closed = false;
    const closing = a.close().then(() => (closed = true));
    await untilQuiet(a.proxy);
    expect(closed).toBe(false);
    a.proxy.heal();
    await closing;
    expect(await b.cache.get(page.key)).toBe('page of v1');
  });
}
