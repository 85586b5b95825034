import { readFileSync } from 'node:fs';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect } from '@jest/globals';
import { Cluster } from 'ioredis';
import { generate } from 'selfsigned';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { HostedProxy } from '../hosted/hosted-proxy.js';
import { DRAGONFLY, REDIS_6_2, SERVERLESS, SHARDED } from '../hosted/services.js';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { heardBy, type Instance } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { SLOTS, startCluster, startOneNodeCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Cli, redisFlags } from './bin.js';

const HOST = '127.0.0.1';
const DOCUMENTED_RIGHTS = /^ACL SETUSER[^`]*/m
  .exec(readFileSync('docs/production.md', 'utf8'))![0]
  .split(/\s+/)
  .filter((word) => /^[-+~&]./.test(word) && !word.startsWith('+pubsub'));

async function expectEveryCommandToWork(cli: Cli, a: Instance): Promise<void> {
  const keys = times(10, (id) => `row:${id}`);
  for (const key of keys) await a.cache.set(key, key, { tags: [key] });
  await a.cache.createBloomFilter('ids', { capacity: 10, source: () => ['1'] });
  const watching = await cli.watch();
  await heardBy([a], () => cli.text('delete', 'row:0'));
  await heardBy([a], () => cli.text('invalidate-tag', 'row:1'));
  expect(await cli.keys()).toEqual(keys.slice(2));
  expect(await cli.text('inspect', 'row:1', '--value')).toMatch(/Invalid by tag +row:1.*"row:1"/s);
  expect(await cli.json('status')).toMatchObject({ entries: 8, filters: [{ name: 'ids' }] });
  await heardBy([a], () => cli.text('clear', '--yes'));
  expect(await a.cache.get('row:2')).toBeUndefined();
  await until(() => watching.outcome.stdout.includes('clear'));
}

describe.each([
  ['one Redis', () => startSingle()],
  ['Sentinel', () => startSentinel()],
  ['Cluster', () => startCluster()],
])('the command as an ACL user on %s', (_name, start) => {
  withOwnRedis(start)("works with the app's rights, and counts idle instances with one more", async (fleet) => {
    const { topology, namespace } = fleet;
    const rights = DOCUMENTED_RIGHTS.map((word) => word.replace('shop', namespace));
    await topology.onPrimaries('ACL', 'SETUSER', 'app', 'on', '>hunter2/@', ...rights);
    const cli = new Cli(fleet, redisFlags(topology.address, 'app:hunter2%2F%40@'));
    await expectEveryCommandToWork(cli, await fleet.start());

    const limited = await cli.json('status');
    expect([limited.instances, limited.warnings.join()]).toEqual([null, expect.stringContaining('PUBSUB CHANNELS')]);
    await topology.onPrimaries('ACL', 'SETUSER', 'app', '+pubsub|channels');
    expect(await cli.json('status')).toMatchObject({ instances: 1 });

    const mistyped = await cli.run('delete', 'k', '--namespace', 'shpo');
    expect(mistyped).toMatchObject({ code: 1, stderr: expect.stringContaining('Check --namespace') });
    const refused = await new Cli(fleet, redisFlags(topology.address, 'app:hunter3@')).run('status');
    expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('WRONGPASS') });
    expect(refused.stderr).not.toContain('hunter3');
  });
});

describe.each([
  ['a service that is sharded behind one address', () => startSingle(), SHARDED],
  ['ElastiCache Serverless', startOneNodeCluster, SERVERLESS],
  ['Dragonfly', () => startSingle(), DRAGONFLY],
  ['Redis 6.2', () => startSingle(), REDIS_6_2],
])('the command by the rules of %s', (_name, start, service) => {
  withOwnRedis(start)('works', async (fleet) => {
    const url = `redis://${HOST}:${(await HostedProxy.start(fleet, service)).port}`;
    await expectEveryCommandToWork(new Cli(fleet, ['--redis', url]), await fleet.start({ redis: url }));
  });
});

describe('the command with a key prefix', () => {
  withOwnRedis(startSingle)('takes a database from REDIS_URL', async (fleet) => {
    const a = await fleet.start({ redis: { host: HOST, port: fleet.server.port, db: 3, keyPrefix: 'app*:' } });
    const env = { REDIS_URL: `${fleet.server.url}/3` };
    await expectEveryCommandToWork(new Cli(fleet, ['--key-prefix', 'app*:'], env), a);
    const forgotten = await new Cli(fleet, [], env).run('status');
    expect(forgotten).toMatchObject({ code: 3, stderr: expect.stringContaining(`"app*:${fleet.namespace}"`) });
  });

  for (const keyPrefix of ['app:', '{app}']) {
    withOwnRedis(startCluster)(`works on a Cluster with ${keyPrefix}`, async (fleet) => {
      const redis = new Cluster([{ host: HOST, port: fleet.server.port }], { keyPrefix, lazyConnect: true });
      const cli = new Cli(fleet, ['--cluster', '--redis', fleet.server.url, '--key-prefix', keyPrefix]);
      await expectEveryCommandToWork(cli, await fleet.start({ redis }));
    });
  }
});

describe('the command over TLS', () => {
  const scenario = withOwnRedis(startSingle);

  async function certify(fleet: Fleet) {
    const folder = await mkdtemp(join(tmpdir(), 'tls-'));
    fleet.atEnd(() => rm(folder, { recursive: true }));
    const extensions = [{ name: 'subjectAltName' as const, altNames: [{ type: 7 as const, ip: HOST }] }];
    const { cert, private: key } = await generate([{ name: 'commonName', value: 'redis' }], {
      algorithm: 'sha256',
      extensions,
    });
    const file = join(folder, 'pem');
    await writeFile(file, `${cert}\n${key}`);
    const files = ['cert', 'key', 'ca-cert'].map((kind) => `tls-${kind}-file "${file}"`);
    const start = async (more: string[], sentinel = false) => {
      const config = (port: number) => ['port 0', `tls-port ${port}`, 'tls-auth-clients no', ...files, ...more];
      const server = await RedisProcess.start({ config, sentinel });
      fleet.atEnd(() => server.stop());
      return { host: HOST, port: server.port, tls: { ca: cert } };
    };
    return { start, env: { NODE_EXTRA_CA_CERTS: file } };
  }

  scenario('checks the certificate of one server', async (fleet) => {
    const { start, env } = await certify(fleet);
    const redis = await start([]);
    const flags = ['--redis', `rediss://${HOST}:${redis.port}`];
    await expectEveryCommandToWork(new Cli(fleet, flags, env), await fleet.start({ redis }));
    expect(await new Cli(fleet, flags).run('status')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('NODE_EXTRA_CA_CERTS'),
    });
  });

  scenario('reaches a Sentinel that has a password of its own', async (fleet) => {
    const { start, env } = await certify(fleet);
    const redis = { ...(await start(['requirepass hunter2'])), password: 'hunter2' };
    const monitor = [`sentinel monitor cache ${HOST} ${redis.port} 1`, 'sentinel auth-pass cache hunter2'];
    const sentinel = await start(['tls-replication yes', 'requirepass hunter3', ...monitor], true);
    const flags = ['--sentinel', 'cache', '--redis', `rediss://:hunter2@${HOST}:${sentinel.port}`];
    await expectEveryCommandToWork(
      new Cli(fleet, flags, { ...env, REDIS_SENTINEL_PASSWORD: 'hunter3' }),
      await fleet.start({ redis }),
    );
  });

  scenario('reaches a Cluster', async (fleet) => {
    const { start, env } = await certify(fleet);
    const node = await start(['cluster-enabled yes', 'tls-cluster yes', `cluster-announce-ip ${HOST}`]);
    await command(node, 'CLUSTER', 'ADDSLOTS', ...times(SLOTS, (slot) => slot));
    await until(async () => (await command(node, 'CLUSTER', 'INFO')).includes('cluster_state:ok'));
    const cli = new Cli(fleet, ['--cluster', '--redis', `rediss://${HOST}:${node.port}`], env);
    await expectEveryCommandToWork(cli, await fleet.start({ redis: node }));
  });
});
