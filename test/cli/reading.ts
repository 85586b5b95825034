import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { until } from '../support/until.js';
import { Cli } from './bin.js';

const HOUR = { ttl: '1h', jitter: 0 } as const;

/** `status`, `keys` and `inspect`. */
export function reading(scenario: Scenario): void {
  scenario('keys lists each live key once, over every shard and step of the scan', async (fleet) => {
    let tenant = '';
    const plain = await fleet.start();
    const tenants = await fleet.start({ partition: () => tenant });
    const keys = times(1500, (id) => `product:${id}`);
    const load = (ids: string[]) => new Map(ids.map((id) => [id, id]));
    await plain.cache.getOrLoadMany(keys.slice(0, 1000), load, { ...HOUR, key: (key) => key });
    for (tenant of ['acme', 'a@b.test'])
      await tenants.cache.getOrLoadMany(keys.slice(900), load, { ...HOUR, key: (key) => key });
    await plain.cache.set('user:1', 1);
    await untilStored(plain, tenants);

    const cli = new Cli(fleet);
    expect(await cli.keys('product:')).toEqual(keys.sort());
    expect(await cli.text('keys', 'user')).toBe('user:1\n');
    expect(await cli.keys('nothing')).toEqual([]);
  });

  scenario('an entry that is a miss is not listed, and inspect says why', async (fleet) => {
    const a = await fleet.start();
    const versioned = await fleet.start({ version: 2 });
    await a.cache.set('cleared', 1, HOUR);
    // With a sweep under way elsewhere, the cleared entry stays in Redis.
    const sweepLock = `${fleet.namespace}:{ns}:sweep:l`;
    await Promise.any(
      fleet.topology.servers.map((server) => command(server, 'SET', sweepLock, 'another', 'PX', 600_000)),
    );
    await a.cache.clear();
    await a.cache.set('tagged', 1, { ...HOUR, tags: ['kept', 'gone'] });
    await a.cache.set('live', 1, { ...HOUR, tags: ['kept'] });
    const inner = (key: string) => a.cache.getOrLoad(key, () => 1, HOUR);
    await a.cache.getOrLoad('outer', async () => (await inner('inner:1')) + (await inner('inner:2')), HOUR);
    await a.cache.set('expired', 1, HOUR);
    await a.cache.set('stale', 1, { ...HOUR, strategy: 'logical', logicalTtl: '10m' });
    await versioned.cache.set('variant', 1, HOUR);
    await untilStored(a);
    await a.cache.invalidateTags('gone');
    await a.cache.delete(['inner:2', 'variant']);
    await a.cache.expire(['expired', 'stale']);

    const cli = new Cli(fleet);
    expect(await cli.keys()).toEqual(['inner:1', 'live', 'stale']);
    for (const [key, variant] of Object.entries({
      cleared: { state: 'cleared' },
      tagged: { state: 'invalidated', invalidatedBy: { tags: ['gone'], keys: [] } },
      outer: { state: 'invalidated', invalidatedBy: { tags: [], keys: ['inner:2'] } },
      variant: { state: 'deleted', version: '2' },
      expired: { state: 'expired', markedExpired: true },
    })) {
      expect(await cli.json('inspect', key)).toMatchObject({ key, live: 0, dead: 1, variants: [variant] });
    }
    expect(await cli.json('inspect', 'stale')).toMatchObject({ live: 1, variants: [{ state: 'stale' }] });
    expect(await cli.json('status')).toMatchObject({
      entries: 3,
      stale: 1,
      deadEntries: 5,
      tagRecords: 1,
      sweeping: true,
    });
  });

  scenario('inspect gives each variant, and a value only when asked', async (fleet) => {
    let tenant = '';
    const a = await fleet.start({ partition: () => tenant });
    for (tenant of ['acme', 'zeta'])
      await a.cache.getOrLoad('plan', () => ({ secret: tenant }), { ...HOUR, tags: ['plans'] });
    await a.cache.getOrLoad('plan}:v:other', () => 0);
    await untilStored(a);

    const cli = new Cli(fleet);
    const report = await cli.json('inspect', 'plan');
    expect(report.variants).toMatchObject(
      ['acme', 'zeta'].map((partition) => ({ partition, state: 'fresh', tags: ['plans'] })),
    );
    const [{ ageMs, expiresInMs }] = report.variants;
    expect(ageMs).toBeLessThan(90_000);
    expect(Math.abs(ageMs + expiresInMs - 3_600_000)).toBeLessThanOrEqual(1);
    expect(JSON.stringify(report) + (await cli.text('inspect', 'plan'))).not.toContain('secret');
    expect((await cli.json('inspect', 'plan', '--value')).variants).toMatchObject([
      { value: { secret: 'acme' } },
      { value: { secret: 'zeta' } },
    ]);
  });

  scenario('status counts idle instances but no watcher, and adds up entries and filters', async (fleet) => {
    const [a, , gone] = await fleet.trio();
    await gone.close();
    for (const key of ['product:1', 'product:2', 'user:1', 'settings']) await a.cache.set(key, 'x'.repeat(1000), HOUR);
    await a.cache.createBloomFilter('ids', { capacity: 1000, source: () => ['1', '2', '3'] });
    const cli = new Cli(fleet);
    await cli.watch();

    const report = await until(async () => {
      const status = await cli.json('status');
      return status.busyInstances === 0 && status;
    }, 60_000);
    expect(report).toMatchObject({ instances: 2, entries: 4, deadEntries: 0, filters: [{ name: 'ids', ids: 3 }] });
    expect(report.prefixes[0]).toMatchObject({ prefix: 'product:', entries: 2 });
    expect(report.prefixes.map(({ prefix }: any) => prefix).sort()).toEqual([null, 'product:', 'user:']);
    expect(Math.floor(report.bytes / 1000)).toBe(4);
    expect(report.servers).toHaveLength((await fleet.topology.primaries()).length);
    expect(await cli.text('status')).toMatch(/^Instances +2 \(0 busy\)$.*^product: +2 +2\.1 KiB/ms);
  });
}
