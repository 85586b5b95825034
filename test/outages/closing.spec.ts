import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { CacheEvict, CachePut } from 'nestjs-cache-guard';
import pg from 'pg';
import { defer, lastValueFrom, Observable } from 'rxjs';
import { CacheGuardApp } from '../../libs/cache-guard/src/nest/app.js';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { compile } from '../nest/harness.js';
import { Fleet } from '../support/fleet.js';
import { untilConnected, untilStored } from '../support/instance.js';
import { startSingle, type Topology } from '../support/topologies.js';

type Work = Promise<string>;

@Injectable()
class Jobs {
  @CacheEvict({ key: 'evict' })
  async evict(work: Work): Work {
    return work;
  }

  @CacheEvict({ tags: (result: string | undefined) => [result ?? 'none'] })
  async byResult(work: Work): Work {
    return work;
  }

  @CacheEvict({ key: 'observable' })
  observable(work: Work): Observable<string> {
    return defer(() => work);
  }

  @CachePut({ key: 'put' })
  async put(work: Work): Work {
    return work;
  }
}

const KEYS = ['evict', 'byResult', 'observable', 'put', 'declared', 'session'];

let topology: Topology;
let postgres: PostgresServer;
beforeAll(async () => void ([topology, postgres] = await Promise.all([startSingle(), PostgresServer.start()])));
afterAll(() => Promise.all([topology.stop(), postgres.stop()]));

/** An app with a write of each kind under way until `finish`, and what another instance holds for their keys. */
async function startWriting(fleet: Fleet) {
  const other = await fleet.start({ defaults: { memory: false, transactional: false } });
  const options = { redis: fleet.server.url, namespace: fleet.namespace };
  const { module, cache, logs } = await compile({ providers: [Jobs], options });
  const pool = new pg.Pool({ connectionString: postgres.url });
  cache.watchTransactions(pool);
  await module.init();
  await untilConnected(cache);

  let finish!: () => void;
  const work = new Promise<string>((resolve) => (finish = () => resolve('new')));
  const client = await pool.connect();
  await client.query('BEGIN; CREATE TEMPORARY TABLE written (id int)');
  await cache.delete('session');
  for (const key of KEYS) await other.cache.getOrLoad(key, () => 'old', { tags: key === 'byResult' ? ['new'] : [] });
  await untilStored(other);
  const jobs = module.get(Jobs);
  const calls = [jobs.evict(work), jobs.byResult(work), lastValueFrom(jobs.observable(work)), jobs.put(work)];
  const declared = cache.transaction(() => cache.delete('declared').then(() => work));
  const session = work.then(() => sleep(50)).then(() => client.query('COMMIT'));
  fleet.atEnd(async () => {
    finish();
    await Promise.all([...calls, declared, session]);
    client.release();
    await pool.end();
  });
  const values = async () => Promise.all(KEYS.map(async (key) => (await other.cache.get(key)) === 'old' && key));
  return { module, logs, finish, stale: async () => (await values()).filter(Boolean) };
}

it('a closing app waits for the writes under way, and their evictions', () =>
  new Fleet(topology).run(async (fleet) => {
    const { module, logs, finish, stale } = await startWriting(fleet);
    const closing = module.close();
    expect(await Promise.race([closing, sleep(100, 'waits')])).toBe('waits');
    expect(await stale()).toEqual(KEYS);
    finish();
    await closing;
    expect([await stale(), logs]).toEqual([[], []]);
  }));

it('a closing app evicts for the writes that do not end, and says so', () =>
  new Fleet(topology).run(async (fleet) => {
    const { module, logs, stale } = await startWriting(fleet);
    module.get(CacheGuardApp).evictions.maxWaitMs = 50;
    await module.close();
    expect(await stale()).toEqual(['byResult']);
    expect(logs).toEqual([expect.stringMatching(/^Closing before the end of .*Jobs\.byResult/)]);
  }));

it('an app without Redis closes at once, since its entries go with it', async () => {
  const { module, logs } = await compile({ providers: [Jobs] });
  await module.init();
  void module.get(Jobs).evict(new Promise(() => undefined));
  await module.close();
  expect(logs.filter((line) => line.startsWith('Closing'))).toEqual([]);
});
