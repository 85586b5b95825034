import { beforeAll, describe, expect } from '@jest/globals';
import { Controller, Get, Req, Res } from '@nestjs/common';
import * as present from 'nestjs-cache-guard';
import { importRelease, RELEASES, type Library } from '../release/releases.js';
import { Side } from '../release/side.js';
import { withSharedRedis } from '../support/fleet.js';
import { heardBy, untilStored } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { times } from '../support/row.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { Cli } from './bin.js';

const TERMINAL_CODES = /[^\P{C}\n]/u;

function accounts({ Cacheable }: Library) {
  @Controller()
  class Accounts {
    @Get('me')
    @Cacheable({ key: () => 'me', ttl: '1h' })
    me(@Req() request: any, @Res({ passthrough: true }) response: any) {
      response.setHeader('x-plan', 'gold');
      return { name: 'Ada', from: request.ip };
    }
  }
  return Accounts;
}

describe('the command and unusual entries', () => {
  const scenario = withSharedRedis(startSingle);

  scenario('prints keys, tags and values as text', async (fleet) => {
    const a = await fleet.start();
    const odd = 'a\x1b]0;x\x07\x9b2J\n\r\u202e\x7f:';
    await a.cache.set(odd, { [odd]: odd }, { tags: [odd] });
    await a.cache.createBloomFilter(odd, { capacity: 10, source: () => ['1'] });
    const cli = new Cli(fleet);
    expect(JSON.parse(await cli.text('keys'))).toBe(odd);
    expect((await cli.json('inspect', odd, '--value')).variants).toMatchObject([
      { tags: [odd], value: { [odd]: odd } },
    ]);
    for (const args of [['keys'], ['status'], ['inspect', odd, '--value'], ['invalidate-tag', odd], ['delete', odd]]) {
      expect((await cli.text(...args)) + (await cli.text(...args, '--json'))).not.toMatch(TERMINAL_CODES);
    }
    expect((await cli.run('status', '--namespace', odd)).stderr).not.toMatch(TERMINAL_CODES);
  });

  scenario('takes glob characters and braces as text, in a namespace too', async (fleet) => {
    const namespace = `${fleet.namespace}[*]{x}`;
    const a = await fleet.start({ namespace });
    const keys = ['a*1', 'a?', 'a[b]', 'a\\', 'ab', 'ab}', 'ab}:g', 'ab}:l', '-x', ''];
    for (const key of keys) await a.cache.set(key, 1);
    const cli = new Cli(fleet);
    for (const prefix of ['', 'a*', 'a?', 'a[', 'a\\', 'ab}', '-', '*']) {
      const wanted = keys.filter((key) => key.startsWith(prefix)).sort();
      expect(await cli.keys('--namespace', namespace, '--', prefix)).toEqual(wanted);
    }
    expect(await cli.json('status', '--namespace', namespace)).toMatchObject({ instances: 1, entries: keys.length });
  });

  scenario('takes a long key in full, or as the hash that it lists', async (fleet) => {
    const a = await fleet.start();
    const long = 'k'.repeat(2000);
    await a.cache.set(long, 1);
    const cli = new Cli(fleet);
    const [hash] = await cli.keys();
    for (const key of [long, hash!]) expect(await cli.json('inspect', key)).toMatchObject({ live: 1 });
    await heardBy([a], async () =>
      expect(await cli.json('delete', hash!, 'typo')).toMatchObject({ notInRedis: ['typo'] }),
    );
    expect(await a.cache.get(long)).toBeUndefined();
  });

  scenario("shows a partition's tag only if the variant does not name the partition", async (fleet) => {
    const { cache } = await fleet.start();
    const tenants = ['acme', 'acme:en', 'Müller & Söhne'];
    const cli = new Cli(fleet);
    for (const tenant of tenants) await cache.withPartition(tenant, () => cache.set(tenant, 1));
    const tags = await Promise.all(tenants.map(async (key) => (await cli.json('inspect', key)).variants[0].tags));
    expect(tags).toEqual([[], ['cache-guard:partition:acme:en'], [expect.stringMatching(/^cache-guard:partition:#/)]]);
    await cli.text('invalidate-tag', tags[2][0]);
    expect(await cli.keys()).toEqual(['acme', 'acme:en']);
  });

  scenario('shows a compressed value', async (fleet) => {
    const a = await fleet.start();
    const value = 'long '.repeat(2000);
    await a.cache.set('packed', value, { compress: true });
    const [variant] = (await new Cli(fleet).json('inspect', 'packed', '--value')).variants;
    expect(variant).toMatchObject({ state: 'fresh', value });
    expect(variant.bytes).toBeLessThan(1000);
  });

  scenario('reads a long header', async (fleet) => {
    const a = await fleet.start();
    const tags = times(1000, (id) => `tag:${id}`.padEnd(300, '.'));
    await a.cache.set('wide', new Date(0), { tags, ttl: 'never' });
    const cli = new Cli(fleet);
    expect((await cli.json('inspect', 'wide', '--value')).variants).toMatchObject([
      { state: 'fresh', tags, expiresInMs: null, value: ['~Date', 0] },
    ]);
    await a.cache.invalidateTags(tags[999]!);
    expect(await cli.text('inspect', 'wide')).toMatch(/^Invalid by tag +tag:999\.+$.*^Expires +never$/ms);
  });

  scenario('calls what it cannot read a miss', async (fleet) => {
    await fleet.start();
    await command(fleet.server, 'SET', `${fleet.namespace}:{e:junk}`, 'x'.repeat(5000));
    await command(fleet.server, 'LPUSH', `${fleet.namespace}:{e:list}`, 'x');
    const cli = new Cli(fleet);
    expect(await cli.keys()).toEqual([]);
    expect((await cli.json('inspect', 'junk', '--value')).variants).toEqual([
      { variant: '', state: 'unreadable', bytes: 5000 },
    ]);
    expect(await cli.text('inspect', 'absent')).toContain('Redis holds no entry');
  });

  scenario('lists a hundred variants, live ones first, and a load under way', async (fleet) => {
    let tenant = 0;
    const a = await fleet.start({ partition: () => tenant });
    for (; tenant < 220; tenant++) await a.cache.getOrLoad('plan', () => 1, { tags: [tenant < 150 ? 'old' : 'new'] });
    await untilStored(a);
    await a.cache.invalidateTags('old');
    let finish: (() => void) | undefined;
    const loading = a.cache.getOrLoad('plan', () => new Promise<void>((resolve) => (finish = resolve)), {
      timeout: '80s',
    });
    await until(() => finish);
    const { variants, ...counts } = await new Cli(fleet).json('inspect', 'plan').finally(() => (finish!(), loading));
    expect(counts).toEqual({ key: 'plan', live: 70, dead: 150, loads: 1 });
    expect(variants.map(({ state }: any) => state)).toEqual(times(100, (at) => (at < 70 ? 'fresh' : 'invalidated')));
  });

  scenario("shows a private route's variants and what they vary by, but no credential", async (fleet) => {
    const url = await new Side('present', () => present).serve(fleet, accounts);
    for (const authorization of ['hunter2', 'hunter3'])
      await (await fetch(`${url}/me`, { headers: { authorization } })).text();
    const cli = new Cli(fleet);
    await until(async () => (await cli.json('inspect', 'me')).live === 2);
    const text = await cli.text('inspect', 'me');
    expect(text).toMatch(/^Variant +caller \S+$.*^Sets headers +x-plan$.*^Varies by +request\.ip$/ms);
    expect(text).not.toMatch(/gold|Ada/);
    const whole = await cli.text('inspect', 'me', '--value');
    expect(whole).toMatch(/x-plan: "gold".*"name": "Ada"/s);
    expect(whole).not.toContain('hunter');
  });
});

describe.each([
  ['one Redis', () => startSingle()],
  ['Cluster', () => startCluster({ replicas: true })],
])('the command and release 0.1.0 on %s', (_name, start) => {
  let library: Library;
  beforeAll(async () => void (library = await importRelease(RELEASES[0]!)), 120_000);
  const old = new Side('0.1.0', () => library);

  const scenario = withSharedRedis(start);

  scenario('knows that clearing a partition has reached its entries', async (fleet) => {
    for (const tenant of ['acme', 'other']) {
      const { cache } = await old.start(fleet, { partition: () => tenant });
      await cache.getOrLoad(`plan:${tenant}`, () => 1);
    }
    const cli = new Cli(fleet);
    await until(async () => (await cli.keys()).length === 2, 60_000);
    const { cache } = await fleet.start({ partition: () => 'acme' });
    await cache.clear({ partition: 'acme' });
    expect(await cache.get('plan:acme')).toBeUndefined();
    expect(await cli.keys()).toEqual(['plan:other']);
    expect(await cache.inspect('plan:acme')).toEqual([]);
    expect(await cli.text('inspect', 'plan:acme')).toMatch(/^Invalid by tag +cache-guard:partition:acme$/m);
  });

  scenario('counts its instances, reads its entries and reaches its L1', async (fleet) => {
    const olds = await Promise.all(times(4, () => old.start(fleet, { version: 1 })));
    const url = await old.serve(fleet, accounts);
    await fleet.start();
    const { cache } = olds[0]!;
    await cache.set('row:1', { id: 1 }, { ttl: 'never', tags: ['one'] });
    await cache.set('row:2', { id: 2 }, { tags: ['two'] });
    await (await fetch(`${url}/me`)).text();
    const cli = new Cli(fleet);
    await until(async () => (await cli.keys()).includes('me'));

    expect(await cli.json('status')).toMatchObject({
      instances: 6,
      entries: 3,
      warnings: expect.arrayContaining([expect.stringContaining('0.1.0 (5)')]),
    });
    expect((await cli.json('inspect', 'row:1', '--value')).variants).toMatchObject([
      { version: '1', value: { id: 1 } },
    ]);
    expect(await cli.text('inspect', 'me', '--value')).toMatch(/x-plan: "gold".*"name": "Ada"/s);
    await heardBy(olds, () => cli.text('delete', 'row:1'));
    await heardBy(olds, () => cli.text('invalidate-tag', 'two'));
    expect([await cache.get('row:1'), await cache.get('row:2')]).toEqual([undefined, undefined]);
    expect(await cli.keys()).toEqual(['me']);
  });
});
