import { describe, expect } from '@jest/globals';
import { Redis } from 'ioredis';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { untilInvalidated } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { Row } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

// Format 1, as running instances have written it. A release that fails here breaks a rolling deploy: do not edit the
// texts, add a format.
const HEAD = '1 epoch-0000000001 4 1700000000000200 10000000000000';
const LEDGER = ['-1700000000000000', 'floor', '1700000000000200', '#changed'];
const STRINGS = {
  'shop:{ns}:head': HEAD,
  'shop:{e:plain}': '1entry-0000000001epoch-00000000010000000000000 1700000000000 0 0 3 0 0\n{"id":1}',
  'shop:{e:rich}':
    '1entry-0000000002epoch-00000000010000000000000 1700000000000 0 0 3 2 1700000000000100["",["kept"]]\n' +
    '~{"at":["~Date",0],"n":["~bigint","5"],"m":["~Map",1,["~Set",["~undefined"]]],"b":["~Buffer","AQ=="]}',
  'shop:{e:tag changed}':
    '1entry-0000000003epoch-00000000010000000000000 1700000000000 0 0 3 0 1700000000000100["",["changed"]]\n1',
  'shop:{e:cleared}': '1entry-0000000004epoch-00000000000000000000000 1700000000000 0 0 3 0 0\n1',
  'shop:{e:expired}': '1entry-0000000005epoch-00000000011700000000001 1700000000000 0 0 3 0 0\n1',
  'shop:{e:variant}:g': 'generation-00001',
  'shop:{e:variant}:v:v1.2p4.acme':
    '1entry-0000000006epoch-00000000010000000000000 1700000000000 0 0 3 0 0["generation-00001",[]]\n"for acme"',
  'shop:{e:deleted variant}:v:v1.2p4.acme':
    '1entry-0000000007epoch-00000000010000000000000 1700000000000 0 0 3 0 0["generation-00002",[]]\n1',
};
const RICH = { at: new Date(0), n: 5n, m: new Map([[1, new Set([undefined])]]), b: Buffer.of(1) };
const FILTER_IDS = [1, 2, 'three'];
const FILTER_HEADER = '1 0000001024 10 0000000003 1700000000000        ';
const FILTER_BITS =
  '00000000004040000000000000000020002000000000000001000100010000000000000000001000000000000000000000000031000000004000000000400000' +
  '01000400000000000000000100000000000000400020000000040020000040000001000000000000001000000100000400000000000000000000004010004040';

async function startOnFixture(fleet: Fleet, options = {}) {
  await command(fleet.server, 'MSET', ...Object.entries(STRINGS).flat());
  await command(fleet.server, 'ZADD', 'shop:{ns}:tags', ...LEDGER);
  return fleet.start({ namespace: 'shop', ...options });
}

describe('format 1', () => {
  const scenario = withOwnRedis(startSingle);

  scenario('is read: valid entries are hits, and invalidated ones are not', async (fleet) => {
    const { cache } = await startOnFixture(fleet);
    expect([await cache.get('plain'), await cache.get('rich')]).toEqual([{ id: 1 }, RICH]);
    for (const key of ['tag changed', 'cleared', 'expired']) expect(await cache.get(key)).toBeUndefined();
  });

  scenario('is read for a version and a partition', async (fleet) => {
    const { cache } = await startOnFixture(fleet, { version: 2, partition: () => 'acme' });
    expect([await cache.get('variant'), await cache.get('deleted variant')]).toEqual(['for acme', undefined]);
  });

  scenario('is written', async (fleet) => {
    const { cache } = await startOnFixture(fleet);
    await cache.set('new', RICH, { ttl: 'never', tags: ['kept'], memory: false });
    const written = await command<string>(fleet.server, 'GET', 'shop:{e:new}');
    const normalised = written
      .replace(/^1[\w-]{16}/, '1entry-0000000002')
      .replace(/ \d{13} 0 0 0 2 1700000000000200/, ' 1700000000000 0 0 3 2 1700000000000100');
    expect(normalised).toBe(STRINGS['shop:{e:rich}']);
    expect(await command(fleet.server, 'GET', 'shop:{ns}:head')).toBe(HEAD.replace(' 4 ', ' 5 '));
  });

  scenario('is heard on the bus', async (fleet) => {
    const a = await startOnFixture(fleet);
    const changes = '[["delete","plain"],["expire","rich"],["tag","kept"],["forget","gone"],["clear",""]]';
    await command(fleet.server, 'PUBLISH', 'shop:bus:0', `1 changes epoch-0000000001 5 instance-0000001 ${changes}`);
    await untilInvalidated(a);
    expect(a.events.at(-1)).toMatchObject({
      origin: 'remote',
      keys: ['plain'],
      expired: ['rich'],
      tags: ['kept'],
      all: true,
    });
  });

  scenario("honours another release's lease", async (fleet) => {
    const a = await startOnFixture(fleet);
    const lease = 'shop:{e:row:1}:l';
    const row = new Row();
    await command(fleet.server, 'SET', lease, 'lease-0000000001', 'PX', 2500);
    const read = row.read(a);
    await until(async () => (await command(fleet.server, 'GET', lease)) === 'lease-0000000001!');
    await command(fleet.server, 'RENAME', 'shop:{e:plain}', 'shop:{e:row:1}');
    await command(fleet.server, 'PUBLISH', 'shop:bus:0', '1 ended 0 row:1');
    expect([await read, row.loads]).toEqual([{ id: 1 }, 0]);
  });

  scenario('is spoken on the bus', async (fleet) => {
    const a = await startOnFixture(fleet, { version: 2 });
    const listener = new Redis(fleet.server.url);
    fleet.atEnd(() => listener.disconnect());
    const heard: string[] = [];
    await listener.on('message', (_channel, text) => heard.push(text)).subscribe('shop:bus:0');

    const slow = await new Row().beginSlowRead(a);
    await command(fleet.server, 'APPEND', 'shop:{e:row:1}:v:v1.2:l', '!');
    await slow.finish();
    await until(() => heard.length === 1);
    await a.cache.delete('plain');
    await until(() => heard.length === 2);
    expect(heard).toEqual([
      '1 ended 4 v1.2row:1',
      expect.stringMatching(/^1 changes epoch-0000000001 5 [\w-]{16} \[\["delete","plain",1\]\]$/),
    ]);
  });

  scenario('holds a Bloom filter whose ids keep their bits', async (fleet) => {
    const bytes = Buffer.concat([Buffer.from(FILTER_HEADER), Buffer.from(FILTER_BITS, 'hex')]);
    await command(fleet.server, 'SET', 'shop:{b:ids}', bytes);
    const { cache } = await startOnFixture(fleet);
    const filter = await cache.createBloomFilter('ids', { capacity: 4, source: () => [], rebuildEvery: '100 years' });
    expect(await Promise.all([...FILTER_IDS, 4].map((id) => filter.mightContain(id)))).toEqual([
      true,
      true,
      true,
      false,
    ]);
  });
});
