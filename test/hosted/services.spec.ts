import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilConnected, untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { INVALIDATIONS, Row, times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { startOneNodeCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { expectAllSlotsToWork, PARTITIONED } from './full-workout.js';
import { HostedProxy } from './hosted-proxy.js';
import { DRAGONFLY, ENVOY, REDIS_6_2, SERVERLESS, SHARDED, TWEMPROXY, type Service } from './services.js';

/** Runs `work`, and expects it to break no rule. A broken rule is reported first, since it explains any other failure. */
async function expectRulesKept(proxy: HostedProxy, work: () => Promise<unknown>): Promise<void> {
  await proxy.takeBroken();
  await work().finally(async () => expect(await proxy.takeBroken()).toEqual([]));
}

async function startBehind(fleet: Fleet, service: Service) {
  const proxy = await HostedProxy.start(fleet, service);
  const [a, b] = await fleet.pair({ ...PARTITIONED, address: proxy.address, connected: false });
  // A probe at connection may be refused, so long as the instance then comes up.
  await untilConnected(a.cache, b.cache).catch(async (cause) => {
    throw new Error(`Never connected. Broken: ${await proxy.takeBroken()}`, { cause });
  });
  return { proxy, a, b };
}

describe.each([
  ['a service that is sharded behind one address', () => startSingle(), SHARDED],
  ['ElastiCache Serverless', startOneNodeCluster, SERVERLESS],
  ['Dragonfly', () => startSingle(), DRAGONFLY],
  ['Redis 6.2', () => startSingle(), REDIS_6_2],
  [
    'a service with volatile-lru',
    () => startSingle({ config: ['maxmemory 64mb', 'maxmemory-policy volatile-lru'] }),
    {},
  ],
])('by the rules of %s', (_name, start, service) => {
  const scenario = withOwnRedis(start);

  scenario('every feature works', async (fleet) => {
    const { proxy, a, b } = await startBehind(fleet, service);
    await expectRulesKept(proxy, () => expectAllSlotsToWork(a, b));
  });

  scenario('changes that were queued in an outage arrive', async (fleet) => {
    const { proxy, a, b } = await startBehind(fleet, service);
    const rows = times(20, (id) => new Row({ tags: id % 2 ? ['odd'] : [] }, `row:${id}`));
    for (const row of rows) await row.readOn(a, b);
    await untilStored(a, b);
    proxy.cut();
    for (const row of rows) row.value = 'v2';
    await a.cache.delete(rows.filter((_, id) => id % 2 === 0).map(({ key }) => key));
    expect(await a.cache.invalidateTags('odd')).toEqual({ propagated: false });
    proxy.heal();
    await untilConnected(a.cache, b.cache);
    for (const row of rows) await row.untilCurrentOn(b, a);
  });
});

describe('a one-node Cluster that is reached by a plain URL', () => {
  withOwnRedis(startOneNodeCluster)('has every feature', async (fleet) => {
    await expectAllSlotsToWork(...(await fleet.pair({ ...PARTITIONED, redis: fleet.server.url })));
  });
});

describe('a plain server', () => {
  withOwnRedis(startSingle)('keeps its whole batches', async (fleet) => {
    const a = await fleet.start();
    const keys = times(200, (id) => `row:${id}`);
    const seen = await monitor(fleet.server, async () => {
      await a.cache.getOrLoadMany(keys, (ids) => new Map(ids.map((id) => [id, id])), { key: (id) => id });
      await untilStored(a);
      await a.cache.delete(keys);
    });
    const scripts = seen.filter((line) => /\] "eval/i.test(line) && line.includes('{e:row:'));
    expect(scripts.length).toBeGreaterThan(0);
    expect(scripts.length).toBeLessThan(10);
  });
});

describe('a Dragonfly that is full', () => {
  withOwnRedis(startSingle)('is no outage, and still takes invalidations', async (fleet) => {
    // Only its wording, so that this does not depend on the rule about keys.
    const { a, b } = await startBehind(fleet, { ...DRAGONFLY, scripts: { reword: DRAGONFLY.scripts!.reword } });
    const row = new Row({ tags: ['rows'] });
    await row.readOn(a, b);
    const marks = [a.events.length, b.events.length];
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', 1);
    expect(await new Row({}, 'row:2').readOn(a, b)).toEqual(['v1', 'v1']);
    for (const invalidate of Object.values(INVALIDATIONS)) {
      row.value += '+';
      expect(await invalidate(a, row)).toEqual({ propagated: true });
      await row.untilCurrentOn(b, a);
    }
    const events = [a, b].flatMap((instance, index) => instance.events.slice(marks[index]));
    expect(events.filter((event) => event.type === 'connection')).toEqual([]);
  });
});

describe('an error inside a script on Redis 6.2', () => {
  withOwnRedis(startSingle)('reaches the log with its message', async (fleet) => {
    const { proxy, a } = await startBehind(fleet, REDIS_6_2);
    await expectRulesKept(proxy, async () => {
      await command(fleet.server, 'ACL', 'SETUSER', 'default', '-get', '-getrange');
      expect(await new Row().read(a)).toBe('v1');
      await a.cache.invalidateTags('rows');
      await until(() => a.logs.some((line) => /can't run this command|no permissions/.test(line)), 5000);
    });
  });
});

describe.each([
  ['Envoy', ENVOY],
  ['twemproxy', TWEMPROXY],
])('%s, which has no Pub/Sub,', (_name, service) => {
  withOwnRedis(startSingle)('gets one log line that says so, and the app runs', async (fleet) => {
    const proxy = await HostedProxy.start(fleet, service);
    const a = await fleet.start({ address: proxy.address, connected: false });
    const row = new Row();
    expect(await row.read(a)).toBe('v1');
    row.value = 'v2';
    await a.cache.delete(row.key);
    expect(await row.read(a)).toBe('v2');
    // Time for more attempts, which must add no line.
    await sleep(5000);
    const lines = a.logs.filter((line) => /Pub\/Sub/.test(line));
    expect(a.logs).toContainEqual(expect.stringMatching(/Pub\/Sub.*(not |un)support|(not |un)support.*Pub\/Sub/));
    expect(lines).toHaveLength(1);
  });
});
