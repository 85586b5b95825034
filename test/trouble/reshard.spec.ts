import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { withOwnRedis } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { PAUSES } from '../support/pauses.js';
import type { RedisAddress } from '../support/redis-address.js';
import { Row, times } from '../support/row.js';
import { HEAD_SLOT, slotOfEntry } from '../support/shards.js';
import { SlotMove } from '../support/slot-move.js';
import { startCluster } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Catalog } from './catalog.js';
import { startChildApp } from './child-app.js';
import { outagesOf } from './observed.js';
import { Traffic } from './traffic.js';

const scenario = withOwnRedis(startCluster, { concurrent: false });

describe('a slot that is migrating', () => {
  scenario('does not crash the app when the target is slow', async (fleet) => {
    const app = await startChildApp(fleet);
    const move = await SlotMove.begin(fleet.topology, slotOfEntry('row:1'));
    // Long enough for the app to give the target up.
    await PAUSES.SIGSTOP(move.to, 4000, async () => expect(await app.call('read', 'row:1', 'v1')).toBe('v1'));
    await move.finish();
    await until(async () => (await app.call('delete', 'row:1')).propagated);
    expect(await app.call('unhandled')).toEqual([]);
  });

  scenario('does not crash the app when the ACL lacks +asking', async (fleet) => {
    await fleet.topology.onPrimaries('ACL', 'SETUSER', 'app', 'on', '>secret', '~*', '&*', '+@all', '-asking');
    const redisOptions = { username: 'app', password: 'secret' };
    const app = await startChildApp(fleet, {
      ...(fleet.topology.address as object),
      options: { redisOptions },
    } as RedisAddress);
    const move = await SlotMove.begin(fleet.topology, slotOfEntry('row:1'));
    expect(await app.call('read', 'row:1', 'v1')).toBe('v1');
    await app.call('delete', 'row:1');
    expect(await app.call('read', 'row:1', 'v2')).toBe('v2');
    await move.finish();
    await until(async () => (await app.call('delete', 'row:1')).propagated);
    expect(await app.call('unhandled')).toEqual([]);
  });

  scenario('never has a lease on both nodes', async (fleet) => {
    const [a, b] = await fleet.pair();
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    const move = await SlotMove.begin(fleet.topology, slotOfEntry(row.key));
    const release = row.holdNextLoad();
    const second = row.read(b);
    try {
      // Either b loads for itself, or it waits for the holder.
      await until(() => row.loads === 2, 1000).catch(() => undefined);
      const [left, arrived] = [await move.keysOn(move.from), await move.keysOn(move.to)];
      expect(left.length).toBeGreaterThan(0);
      expect(left.filter((key) => arrived.includes(key))).toEqual([]);
      await move.finish();
    } finally {
      release();
      await slow.finish();
    }
    expect(await second).toBe('v1');
  });
});

describe('a slot that moves slowly under load', () => {
  // Redis hashes a key up to its first closing brace, so all of these share a slot.
  const busyKey = (id: number) => `busy}:${id}`;

  scenario('costs no read of another slot, and every invalidation in it sticks', async (fleet) => {
    const [a, b] = await fleet.pair({ partition: () => 'tenant' });
    const catalog = await new Catalog(300, { memory: false }).fill(a);
    const rows = times(60, (id) => new Row({ tags: ['rows'], partition: id % 2 === 0 }, busyKey(id)));
    for (const row of rows) await row.readOn(a, b);

    const bystanders = new Traffic(300, (n) => catalog.read(n % 2 ? a : b, catalog.keys[n % 300]!));
    const busy = new Traffic(60, async (n) => {
      const row = rows[n % 60]!;
      row.value = n;
      await a.cache.delete(row.key);
      expect(await row.read(a)).toBeGreaterThanOrEqual(n);
      await row.read(b);
    });
    fleet.atEnd(() => Promise.allSettled([busy.stop(), bystanders.stop()]));
    const move = await SlotMove.begin(fleet.topology, slotOfEntry(busyKey(0)));
    await move.finish({ keysAtOnce: 1, everyMs: 30 });
    await sleep(500);
    await Promise.all([busy.stop(), bystanders.stop()]);

    expect({ loads: catalog.loaded.length, outages: outagesOf(a, b) }).toEqual({ loads: 0, outages: 0 });
    await untilConnected(a.cache, b.cache);
    const fresh = await fleet.start({ partition: () => 'tenant' });
    for (const row of rows) {
      expect(await row.read(fresh)).toBe(row.value);
      await row.untilCurrentOn(b);
    }
  });

  scenario("loses no entry and no invalidation when it is the head's", async (fleet) => {
    const [a, b] = await fleet.pair();
    const catalog = await new Catalog(100, { tags: ['items'] }).fill(a);
    const row = new Row({ tags: ['rows'] });
    await a.cache.invalidateTags('rows');
    await row.readOn(a, b);
    const writes = new Traffic(20, async (n) => {
      row.value = n;
      await a.cache.invalidateTags('rows');
      expect(await row.read(a)).toBeGreaterThanOrEqual(n);
    });
    fleet.atEnd(() => writes.stop());
    await (await SlotMove.begin(fleet.topology, HEAD_SLOT)).finish({ keysAtOnce: 1, everyMs: 600 });
    await writes.stop();

    await untilConnected(a.cache, b.cache);
    await row.untilCurrentOn(b);
    expect(await catalog.reloadsOn([await fleet.start(), a, b])).toHaveLength(0);
  });
});
