import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect } from '@jest/globals';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { INVALIDATIONS, Row } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { startHeavyCaller } from './start-heavy-caller.js';

/** Starts a child whose loader has read v1 and has blocked for so long that its lease has lapsed. */
async function blockPastLease(fleet: Fleet, { key }: Row) {
  const folder = await mkdtemp(join(tmpdir(), 'cache-guard-'));
  fleet.atEnd(() => rm(folder, { recursive: true }));
  const child = await startHeavyCaller(fleet);
  const signal = join(folder, 'go');
  const read = child.call('read', key, 'v1', signal);
  read.catch(() => undefined); // `unblock` reports it.
  const isLeased = async () => (await fleet.keys()).some((name) => name.endsWith(':l'));
  await until(isLeased);
  await until(async () => !(await isLeased()));
  return { child, unblock: () => writeFile(signal, '').then(() => read) };
}

describe('a loader that blocks the event loop until its lease has lapsed', () => {
  const scenario = withSharedRedis(startSingle);

  scenario('is cached in both tiers', async (fleet) => {
    const row = new Row();
    const { child, unblock } = await blockPastLease(fleet, row);
    await unblock();
    const other = await fleet.start();
    expect(await until(() => other.cache.get(row.key), 5000)).toBe('v1');
    expect(await child.call('read', row.key, 'loaded again')).toEqual({ value: 'v1', loads: 1 });
  });

  for (const [name, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`is not stored after ${name} meanwhile`, async (fleet) => {
      const row = Object.assign(new Row({ tags: ['rows'] }), { value: 'v2' });
      const other = await fleet.start();
      const { child, unblock } = await blockPastLease(fleet, row);
      await invalidate(other, row);
      await unblock();
      await child.call('close');
      expect(await row.read(await fleet.start())).toBe('v2');
    });
  }

  scenario('does not replace what another instance has loaded meanwhile', async (fleet) => {
    const row = Object.assign(new Row(), { value: 'v2' });
    const other = await fleet.start();
    const { child, unblock } = await blockPastLease(fleet, row);
    await row.read(other);
    await untilStored(other);
    await unblock();
    await child.call('close');
    expect(await (await fleet.start()).cache.get(row.key)).toBe('v2');
  });
});
