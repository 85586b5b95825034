import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect } from '@jest/globals';
import { Cluster, Redis } from 'ioredis';
import { generate } from 'selfsigned';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { withOwnRedis } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { Row } from '../support/row.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { expectEverythingToWork } from './workout.js';

const HOST = '127.0.0.1';
const PASSWORD = 'hunter2/p@ss:word';

describe('a Redis with a password', () => {
  const scenario = withOwnRedis(() => startSingle({ config: [`requirepass ${PASSWORD}`] }));
  const url = (port: number, password: string) => `redis://:${encodeURIComponent(password)}@${HOST}:${port}`;

  scenario('is reached by a URL and by options', async (fleet) => {
    const { port } = fleet.server;
    const a = await fleet.start({ redis: url(port, PASSWORD) });
    await expectEverythingToWork(a, await fleet.start({ redis: { host: HOST, port, password: PASSWORD } }));
  });

  scenario('logs one line when an outage begins and one when it ends, without the password', async (fleet) => {
    const a = await fleet.start({ redis: url(fleet.server.port, PASSWORD) });
    const [logged, announced] = [a.logs.length, a.events.length];
    await fleet.server.kill();
    const failUntil = performance.now() + 1500;
    await until(async () => (await new Row().read(a), await a.cache.delete('row:1'), performance.now() > failUntil));
    expect(a.logs.slice(logged)).toHaveLength(1);
    await fleet.server.restart();
    await untilConnected(a.cache);
    expect(a.logs.slice(logged)).toHaveLength(2);
    expect(a.events.slice(announced).filter((event) => event.type === 'connection')).toMatchObject([
      { state: 'away' },
      { state: 'up' },
    ]);
    expect(JSON.stringify([a.logs, a.events, a.cache.stats()])).not.toContain('hunter2');
  });

  scenario('lets the app run on a wrong one, and logs the cause without it', async (fleet) => {
    const a = await fleet.start({ redis: url(fleet.server.port, 'hunter3'), connected: false });
    expect(await new Row().read(a)).toBe('v1');
    await until(() => a.logs.some((line) => line.includes('WRONGPASS')));
    expect(a.logs.join()).not.toContain('hunter3');
  });
});

describe('one Redis', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('is reached over TLS, with its certificate checked', async (fleet) => {
    const folder = await mkdtemp(join(tmpdir(), 'tls-'));
    fleet.atEnd(() => rm(folder, { recursive: true }));
    const { cert, private: key } = await generate([{ name: 'commonName', value: 'localhost' }], {
      algorithm: 'sha256',
    });
    await writeFile(join(folder, 'pem'), `${cert}\n${key}`);
    const files = ['cert', 'key'].map((kind) => `tls-${kind}-file "${join(folder, 'pem')}"`);
    const server = await RedisProcess.start({
      config: (port) => ['port 0', `tls-port ${port}`, 'tls-auth-clients no', ...files],
    });
    fleet.atEnd(() => server.stop());

    const redis = { host: HOST, port: server.port, tls: { ca: cert, servername: 'localhost' } };
    await expectEverythingToWork(...(await fleet.pair({ redis })));
    const distrustful = await fleet.start({ redis: `rediss://${HOST}:${server.port}`, connected: false });
    await until(() => distrustful.logs.some((line) => line.includes('certificate')));
    expect(distrustful.cache.stats().redis).toBe('away');
  });

  const neighbours = {
    'database numbers': (url: string, id: number) => `${url}/${id}`,
    'key prefixes': (url: string, id: number) => ({ host: HOST, port: Number(new URL(url).port), keyPrefix: `${id}:` }),
  };
  for (const [name, option] of Object.entries(neighbours)) {
    scenario(`keeps apps with different ${name} from seeing or hearing each other`, async (fleet) => {
      const other = await fleet.start({ redis: option(fleet.server.url, 2) });
      const row = new Row({ tags: ['rows'] });
      await row.read(other);
      const [a, b] = await fleet.pair({ redis: option(fleet.server.url, 1) });
      expect(await a.cache.get(row.key)).toBeUndefined();
      await expectEverythingToWork(a, b);
      await row.read(other);
      expect(other.cache.stats()).toMatchObject({ loads: 1, memoryHits: 1 });
      expect(other.events.filter((event) => event.type === 'invalidation')).toEqual([]);
      expect((await fleet.keys()).filter((key) => !/^[12]:test-/.test(key))).toEqual([]);
    });
  }

  scenario('says so when the database number does not exist, and does not use another', async (fleet) => {
    const a = await fleet.start({ redis: `${fleet.server.url}/99`, connected: false });
    expect(await new Row().read(a)).toBe('v1');
    await until(() => a.logs.some((line) => line.includes('DB index')));
    expect(await fleet.keys()).toEqual([]);
  });
});

describe.each([
  ['Redis', startSingle, (port: number) => new Redis({ host: HOST, port, keyPrefix: 'app:' })],
  ['Cluster', startCluster, (port: number) => new Cluster([{ host: HOST, port }], { keyPrefix: 'app:' })],
  [
    'Cluster with a hash tag',
    startCluster,
    (port: number) => new Cluster([{ host: HOST, port }], { keyPrefix: '{app}' }),
  ],
])('a %s client that the app owns', (_name, start, connect) => {
  withOwnRedis(start)('lends its settings, keyPrefix too, and is left as it was', async (fleet) => {
    const client = connect(fleet.server.port);
    fleet.atEnd(() => client.disconnect());
    await client.set('own', 'data');
    const describeClient = () => ({
      status: client.status,
      options: { ...client.options },
      fields: Object.keys(client),
      listeners: client.eventNames().map((event) => [event, client.listenerCount(event)]),
    });
    const before = describeClient();

    const [a, b] = await fleet.pair({ redis: client });
    await expectEverythingToWork(a, b);
    const prefix = `${client.options.keyPrefix}${fleet.namespace}:`;
    expect(new Set((await fleet.keys()).map((key) => key.slice(0, prefix.length)))).toEqual(new Set([prefix]));
    await Promise.all([a.close(), b.close()]);
    expect(describeClient()).toEqual(before);
    expect(await client.get('own')).toBe('data');
  });
});
