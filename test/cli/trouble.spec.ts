import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { monitor } from '../support/server-view.js';
import { HEAD_SLOT, slotOfEntry, slotOwners } from '../support/shards.js';
import { SlotMove } from '../support/slot-move.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Cli } from './bin.js';

const failure = (code: number, words: string) => ({ code, stderr: expect.stringContaining(words) });

/** Leaves so many tagged entries, and no instance. */
async function fill(fleet: Fleet, count: number, value = 'value'): Promise<string[]> {
  const a = await fleet.start();
  const keys = times(count, (id) => `row:${id}`);
  const load = (ids: string[]) => new Map(ids.map((id) => [id, value]));
  await a.cache.getOrLoadMany(keys, load, { key: (key) => key, ttl: '1h', tags: (_, key) => [key], timeout: '60s' });
  await untilStored(a);
  await a.cache.invalidateTags('another');
  await a.close();
  return keys;
}

describe('the command on one Redis', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('writes nothing when it reads, and fetches no value', async (fleet) => {
    await fill(fleet, 20, 'x'.repeat(200_000));
    const cli = new Cli(fleet);
    const sent = async () =>
      Number(/total_net_output_bytes:(\d+)/.exec(await command(fleet.server, 'INFO', 'stats'))![1]);
    const before = await sent();
    const lines = await monitor(fleet.server, async () => {
      for (const args of [['status'], ['keys'], ['inspect', 'row:1']]) await cli.text(...args);
      await cli.watch();
    });
    const names = new Set(lines.flatMap((line) => /\] "(\w+)"/.exec(line)?.[1]!.toLowerCase() ?? []));
    const flags = await command(fleet.server, 'COMMAND', 'INFO', ...names);
    expect(names).toContain('scan');
    expect(flags.filter((info: any) => info[2].includes('write') || /^(publish|keys)$/.test(info[0]))).toEqual([]);
    expect((await sent()) - before).toBeLessThan(200_000);
  });

  scenario('ends quietly when its reader has gone', async (fleet) => {
    await fill(fleet, 10);
    const run = new Cli(fleet).start('keys');
    run.child.stdout.destroy();
    expect(await run.ended).toMatchObject({ code: 0, stderr: '' });
  });

  scenario('warns of an eviction policy that does not suit a cache', async (fleet) => {
    await fill(fleet, 1);
    const cli = new Cli(fleet);
    expect(await cli.text('status')).toMatch(/Warning: .*no maxmemory.*\nWarning: .*noeviction/);
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', '64mb');
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory-policy', 'allkeys-lfu');
    expect(await cli.json('status')).toMatchObject({ warnings: [], servers: [{ maxBytes: 2 ** 26 }] });
  });

  scenario('fails when Redis is silent or gone, and so does a watch', async (fleet) => {
    await fill(fleet, 1);
    const cli = new Cli(fleet);
    const [impatient, patient] = await Promise.all([cli.watch('--timeout', '3s'), cli.watch()]);
    fleet.server.freeze();
    for (const args of [['status'], ['delete', 'row:0']]) {
      expect(await cli.run(...args, '--timeout', '200ms')).toMatchObject({ stdout: '', ...failure(1, 'no answer') });
    }
    expect(await impatient.ended).toMatchObject(failure(1, 'no answer'));
    await fleet.server.kill();
    expect(await patient.ended).toMatchObject(failure(1, 'Redis cannot be used'));
    expect(await cli.run('keys')).toMatchObject(failure(1, 'ECONNREFUSED'));
  });

  scenario('reports no success for an invalidation that Redis refuses', async (fleet) => {
    await fill(fleet, 1);
    await command(fleet.server, 'CONFIG', 'SET', 'min-replicas-to-write', 1);
    expect(await new Cli(fleet).run('delete', 'row:0')).toMatchObject({ stdout: '', ...failure(1, 'NOREPLICAS') });
  });

  scenario('says that it is no Cluster', async (fleet) => {
    expect(await new Cli(fleet).run('status', '--cluster')).toMatchObject(failure(1, 'Leave out --cluster'));
  });
});

describe('the command on Sentinel', () => {
  withOwnRedis(startSentinel)('says what is missing or wrong', async (fleet) => {
    const cli = new Cli(fleet, ['--redis', fleet.topology.sentinels[0]!.url]);
    expect(await cli.run('status')).toMatchObject(failure(1, 'add --sentinel'));
    expect(await cli.run('status', '--sentinel', 'typo')).toMatchObject(failure(1, 'the name in --sentinel'));
  });
});

describe('the command on a Cluster', () => {
  const scenario = withOwnRedis(startCluster);

  scenario('does not take one node for the whole', async (fleet) => {
    await fill(fleet, 20);
    for (const { url } of fleet.topology.servers) {
      expect(await new Cli(fleet, ['--redis', url]).run('keys')).toMatchObject({
        stdout: '',
        ...failure(1, 'Add --cluster'),
      });
    }
  });

  scenario('does not take an entry in a moving slot for absent', async (fleet) => {
    await fill(fleet, 1);
    const move = await SlotMove.begin(fleet.topology, slotOfEntry('row:0'));
    await move.migrate(await move.keysOn(move.from));
    const cli = new Cli(fleet);
    for (const args of [['keys'], ['inspect', 'row:0']])
      expect(await cli.run(...args)).toMatchObject(failure(1, 'is moving'));
    await move.finish();
    expect(await cli.keys()).toEqual(['row:0']);
  });

  scenario("counts an idle instance that still listens on the head's former node", async (fleet) => {
    await fleet.start();
    const cli = new Cli(fleet);
    await until(async () => (await cli.json('status')).busyInstances === 0, 60_000);
    await (await SlotMove.begin(fleet.topology, HEAD_SLOT)).finish();
    await fleet.start();
    expect(await cli.json('status')).toMatchObject({ instances: 2 });
  });

  scenario('gives what it can reach while a shard is away, and fails', async (fleet) => {
    const keys = await fill(fleet, 30);
    const ownerOf = await slotOwners(fleet.topology);
    const lost = fleet.topology.servers.find((server) => server !== ownerOf(HEAD_SLOT))!;
    const isLost = (key: string) => ownerOf(slotOfEntry(key)) === lost;
    const reachable = keys.filter((key) => !isLost(key)).sort();
    await lost.kill();

    const cli = new Cli(fleet);
    const listed = await cli.run('keys');
    expect(listed).toMatchObject(failure(1, `incomplete. The shard 127.0.0.1:${lost.port} is away`));
    expect(listed.stdout.trim().split('\n').sort()).toEqual(reachable);
    const status = await cli.run('status', '--json');
    expect([status.code, JSON.parse(status.stdout).entries]).toEqual([1, reachable.length]);
    expect(await cli.json('inspect', reachable[0]!)).toMatchObject({ live: 1 });
    expect(await cli.run('inspect', keys.find(isLost)!)).toMatchObject({ stdout: '', ...failure(1, 'is away') });
    expect(await cli.run('delete', keys.find(isLost)!)).toMatchObject({ stdout: '', ...failure(1, 'not confirmed') });
  });
});
