import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect } from '@jest/globals';
import pg from 'pg';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilStored, type Instance } from '../support/instance.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const APPLY_DELAY_MS = 2000;
const replicaLag = 3000;

let servers: PostgresServer[];
let primary: pg.Pool;
let replica: pg.Pool;
let rowCount = 0;

beforeAll(async () => {
  const server = await PostgresServer.start();
  servers = [server, await server.startReplica(APPLY_DELAY_MS)];
  [primary, replica] = servers.map(({ url }) => new pg.Pool({ connectionString: url })) as [pg.Pool, pg.Pool];
  await primary.query('CREATE TABLE prices AS SELECT generate_series(1, 100) AS id, 10 AS amount');
  await until(() => replica.query('SELECT FROM prices'));
}, 90_000);
afterAll(async () => {
  await Promise.all([primary.end(), replica.end()]);
  await Promise.all(servers.map((server) => server.stop()));
});

const INVALIDATIONS = {
  'its key': ({ cache }: Instance) => cache.delete('price'),
  'a tag that its result reveals': ({ cache }: Instance) => cache.invalidateTags('amount:10'),
  everything: ({ cache }: Instance) => cache.clear(),
};

/** A row of the test's own, which is written on the primary and read from the replica. */
function newRow() {
  const id = ++rowCount;
  const load = async () => (await replica.query('SELECT amount FROM prices WHERE id = $1', [id])).rows[0].amount;
  const price = ({ cache }: Instance) => cache.getOrLoad('price', load, { tags: (amount) => [`amount:${amount}`] });
  return {
    price,
    page: (instance: Instance) => instance.cache.getOrLoad('page', async () => `Now ${await price(instance)}`),
    write: () => primary.query('UPDATE prices SET amount = 20 WHERE id = $1', [id]),
    // The lag is a time, so here only a wait can show that it has passed.
    caughtUp: () => Promise.all([sleep(replicaLag), until(async () => (await load()) === 20)]),
  };
}

describe.each([
  ['one Redis', startSingle],
  ['Cluster', startCluster],
])('a refill from a lagging replica, on %s,', (_, topology) => {
  const scenario = withSharedRedis(topology);
  const start = (fleet: Fleet) => fleet.start({ replicaLag });

  scenario('stays for its whole ttl without replicaLag, which keeps no records', async (fleet) => {
    const [instance, row] = [await fleet.start(), newRow()];
    await row.write();
    await instance.cache.delete('price');
    await row.price(instance);
    await row.caughtUp();
    expect(await row.price(instance)).toBe(10);
    expect((await fleet.keys()).filter((key) => key.endsWith(':lag'))).toEqual([]);
  });

  for (const [what, invalidate] of Object.entries(INVALIDATIONS)) {
    scenario(`goes everywhere, with what was built from it, after an invalidation of ${what}`, async (fleet) => {
      const [writer, other, row] = [await start(fleet), await start(fleet), newRow()];
      await row.write();
      await invalidate(writer);
      const caughtUp = row.caughtUp();
      await writer.close();
      // This one never heard of the invalidation.
      const late = await start(fleet);
      expect(await row.page(late)).toBe('Now 10');
      await untilStored(late);
      expect([await row.price(other), await row.page(other), other.cache.stats().loads]).toEqual([10, 'Now 10', 0]);
      await caughtUp;
      for (const instance of [late, other]) {
        expect([await row.page(instance), await row.price(instance)]).toEqual(['Now 20', 20]);
      }
    });
  }
});
