import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import type { Environment } from '../../libs/cache-guard/src/core/state.js';
import { Connector } from '../../libs/cache-guard/src/redis/connection/connector.js';
import { TagMirror } from '../../libs/cache-guard/src/redis/entries/tag-ledger.js';
import {
  CLAIM,
  FINISH,
  FINISHED,
  LEASE_MS,
  OBSERVE,
  RENEW,
} from '../../libs/cache-guard/src/redis/entries/lease-scripts.js';
import { Leases } from '../../libs/cache-guard/src/redis/entries/leases.js';
import { Keyspace } from '../../libs/cache-guard/src/redis/keyspace.js';
import { parseHead } from '../../libs/cache-guard/src/redis/namespace.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';

const scenario = withSharedRedis(startSingle);
const [A, B, C] = ['a', 'b', 'c'].map((letter) => letter.repeat(16)) as [string, string, string];

/** An instance that makes the invalidations, and beside it a bare connection. */
async function connect(fleet: Fleet) {
  const { cache } = await fleet.start();
  const options = { redis: fleet.topology.address as string, redisTimeout: 5000 };
  const connector = new Connector(options, { random: Math.random } as Environment, 'a test');
  const keys = new Keyspace(connector.keyPrefix, fleet.namespace, connector.database);
  fleet.atEnd(() => connector.close());
  const connection = await connector.connect(undefined);
  return { cache, keys, connection, tick: connector.tick, redis: connection.client };
}

describe('the lease scripts', () => {
  async function setUp(fleet: Fleet, variant = '') {
    const { keys, connection, ...rest } = await connect(fleet);
    const [key, lease, generation] = keys.entryKeys({ key: 'k', variant });
    const keysOfEntry = [key, lease, generation];
    const claim = async (token: string, replaces = '', force = '') => {
      const reply = await connection.run(CLAIM, { keys: keysOfEntry, args: [token, `${replaces} ${force};`] });
      return (reply as unknown[][])[0]![0];
    };
    // The scripts read only the version and the id of an entry.
    const finish = async (token: string, granted = token, ms = '600000') => {
      const args = [`${ms} ${token} ${granted}   ;`, '', `1${token}`];
      return ((await connection.run(FINISH, { keys: keysOfEntry, args })) as number[])[0];
    };
    return { ...rest, connection, key, lease, generation, claim, finish };
  }

  scenario('grant one lease, tell its holder of a waiter, and leave only the entry', async (fleet) => {
    const { redis, key, lease, generation, claim, finish } = await setUp(fleet);
    expect(await claim(A)).toBe(1);
    expect(await claim(B)).toBeGreaterThan(1);
    expect(await finish(A)).toBe(FINISHED.stood + FINISHED.awaited);
    expect(await redis.mget(key, lease, generation)).toEqual([`1${A}`, null, null]);
    expect([await claim(B), await claim(B, C), await claim(B, A)]).toEqual([0, 0, 1]);
  });

  for (const write of ['delete', 'expire'] as const) {
    scenario(`store nothing after the key's ${write}, and leave the next lease alone`, async (fleet) => {
      const { cache, redis, key, lease, claim, finish } = await setUp(fleet);
      await claim(A);
      await cache[write]('k');
      await claim(B);
      expect([await finish(A), await redis.mget(key, lease)]).toEqual([0, [null, B]]);
    });
  }

  scenario('let a load store after its lease lapsed, unless another filled the entry first', async (fleet) => {
    const { redis, key, lease, claim, finish } = await setUp(fleet);
    await claim(A);
    expect(await claim(B, '', 'f')).toBe(A);
    await redis.del(lease);
    expect([await finish(A), await finish(B, A), await redis.get(key)]).toEqual([FINISHED.stood, 0, `1${A}`]);
  });

  for (const variant of ['', 'x']) {
    scenario(`end a lease once if one call ends it twice, for the variant "${variant}"`, async (fleet) => {
      const { connection, redis, key, lease, generation, claim } = await setUp(fleet, variant);
      await claim(A);
      await claim(B);
      const keys = [key, key, lease, lease, generation, generation];
      const replies = await connection.run(FINISH, { keys, args: [`600000 ${A} ${A}   ;;`, '', `1${A}`, ''] });
      expect(replies).toEqual([FINISHED.stood + FINISHED.awaited, 0]);
      expect(await redis.mget(key, lease, generation)).toEqual([`1${A}`, null, variant ? A : null]);
    });
  }

  scenario('renew a lease only for its holder, and say whether it is awaited', async (fleet) => {
    const { connection, redis, generation, lease, claim } = await setUp(fleet);
    const renew = (token: string) => connection.enqueue(RENEW, { keys: [lease, generation], fields: token });
    await claim(A);
    expect(await renew(A)).toBe(0);
    await claim(B);
    await redis.persist(lease);
    expect([await renew(B), await redis.pttl(lease), await renew(A)]).toEqual([0, -1, 1]);
    expect(await redis.pttl(lease)).toBeGreaterThan(0);
  });

  scenario('take over a lease that would never end', async (fleet) => {
    const { redis, lease, claim } = await setUp(fleet);
    await redis.set(lease, A, 'PX', 1000 * LEASE_MS);
    expect([await claim(B), await redis.get(lease)]).toEqual([1, B]);
  });

  scenario("keep a variant's generation for as long as the variant", async (fleet) => {
    const { redis, generation, claim, finish } = await setUp(fleet, 'x');
    await claim(A);
    await finish(A, A, '900000000');
    expect(await redis.get(generation)).toBe(A);
    expect(await redis.pttl(generation)).toBeGreaterThan(800_000_000);
  });

  scenario('leave nothing of a released lease, except a generation that another relies on', async (fleet) => {
    const { connection, redis, key, lease, generation, claim, finish } = await setUp(fleet);
    await claim(A);
    await finish(A, A, '');
    expect(await redis.exists(key, lease, generation)).toBe(0);
    await claim(B);
    expect(await connection.enqueue(OBSERVE, { keys: [generation], fields: `${C} 60000` })).toBe(B);
    await finish(B, B, '');
    expect(await redis.mget(key, lease, generation)).toEqual([null, null, B]);
  });
});

describe('a command that may linger', () => {
  const BUSY = { busyUntil: Infinity };

  async function setUp(fleet: Fleet, state: 'quiet' | 'busy' | 'quiet again') {
    const { keys, connection } = await connect(fleet);
    const key = keys.generation('k');
    if (state === 'quiet again') {
      for (let writes = 0; writes < 128; writes++) {
        void connection.send('ping', []);
        await new Promise((resolve) => process.nextTick(resolve));
      }
      await sleep(300);
    }
    // From a reply, the next turn comes before any timer.
    await connection.send('ping', []);
    if (state === 'busy') Object.assign(connection, BUSY);
    const before = connection.client.stream.bytesWritten;
    const reply = connection.enqueue(OBSERVE, { keys: [key], fields: `${A} 60000` }, true);
    await nextTurn();
    return { connection, key, reply, isSent: connection.client.stream.bytesWritten > before };
  }

  for (const state of ['quiet', 'quiet again'] as const) {
    scenario(`goes out in its own tick on a connection that is ${state}`, async (fleet) => {
      const { reply, isSent } = await setUp(fleet, state);
      expect([isSent, await reply]).toEqual([true, A]);
    });
  }

  scenario('waits on a busy one, and goes ahead of the next command', async (fleet) => {
    const { connection, key, isSent } = await setUp(fleet, 'busy');
    expect([isSent, await connection.read('mget', [key])]).toEqual([false, [A]]);
  });

  scenario('goes out by itself if no command follows', async (fleet) => {
    expect(await (await setUp(fleet, 'busy')).reply).toBe(A);
  });

  scenario('gets no reply if the connection ends first', async (fleet) => {
    const { connection, reply } = await setUp(fleet, 'busy');
    connection.end(new Error('ended'));
    expect(await reply).toBeUndefined();
  });

  scenario('takes no other command ahead of an earlier delete', async (fleet) => {
    const { connection, keys, tick, redis } = await connect(fleet);
    const key = keys.generation('k');
    Object.assign(connection, BUSY);
    tick.schedule('writes', () => void connection.send('del', [key]));
    void connection.enqueue(OBSERVE, { keys: [keys.generation('other')], fields: `${B} 60000` }, true);
    await connection.enqueue(OBSERVE, { keys: [key], fields: `${A} 60000` });
    expect(await redis.get(key)).toBe(A);
  });

  scenario('is waited for before the cache closes, if it retains a generation', async (fleet) => {
    const { connection, keys } = await connect(fleet);
    await connection.send('set', [keys.generation('k'), A, 'PX', 60_000]);
    Object.assign(connection, BUSY);
    const leases = new Leases({ keys } as never, { shardOf: () => ({ ready: connection }) } as never);
    leases.retain(['k'], 900_000_000);
    await nextTurn();
    await leases.drain();
    connection.end(new Error('closed'));
    expect(await command(fleet.server, 'PTTL', keys.generation('k'))).toBeGreaterThan(800_000_000);
  });
});

describe('the tag mirror', () => {
  async function setUp(fleet: Fleet) {
    const { cache, keys, connection, redis } = await connect(fleet);
    const mirror = new TagMirror(connection, keys);
    const version = async () => parseHead(await redis.get(keys.head))!;
    /** Invalidates, and resolves to the stamp. */
    const invalidate = (tags: string | string[]) =>
      cache.invalidateTags(tags).then(async () => (await version()).stamp);
    const untouched = async (tag: string, stamp: number) => mirror.areUntouched([tag], stamp, await version());
    return { cache, mirror, invalidate, untouched, loseLedger: () => redis.del(keys.tags) };
  }
  const tags = (prefix: string, length: number) => Array.from({ length }, (_, index) => `${prefix}:${index}`);

  scenario('cannot tell while it is behind, and knows each tag once it is updated', async (fleet) => {
    const { mirror, invalidate, untouched } = await setUp(fleet);
    const stamp = await invalidate('before');
    await mirror.update();
    await invalidate('after');
    expect(await untouched('after', stamp)).toBeUndefined();
    await mirror.update();
    expect(await Promise.all(['before', 'after', 'never'].map((tag) => untouched(tag, stamp)))).toEqual([
      true,
      false,
      true,
    ]);
  });

  scenario('fetches a long backlog once, however many reads ask meanwhile', async (fleet) => {
    const { mirror, invalidate, untouched } = await setUp(fleet);
    const stamp = await invalidate('first');
    await invalidate(tags('many', 4000));
    const sent = async () =>
      Number(/total_net_output_bytes:(\d+)/.exec(await command(fleet.server, 'INFO', 'stats'))![1]);
    const before = await sent();
    await Promise.all(Array.from({ length: 50 }, () => mirror.update()));
    expect((await sent()) - before).toBeLessThan(10 * 4000 * 40);
    expect([await untouched('many:7', stamp), await untouched('never', stamp)]).toEqual([false, true]);
  });

  scenario('vouches for nothing in another epoch until it is updated', async (fleet) => {
    const { cache, mirror, invalidate, untouched } = await setUp(fleet);
    const stamp = await invalidate('a');
    await invalidate('b');
    await mirror.update();
    await cache.clear();
    expect(await untouched('never', stamp)).toBeUndefined();
  });

  scenario('revives nothing when the ledger is lost', async (fleet) => {
    const { mirror, invalidate, untouched, loseLedger } = await setUp(fleet);
    const stamp = await invalidate('a');
    await mirror.update();
    const lost = await invalidate('lost');
    await loseLedger();
    expect((await mirror.fetch(['lost'])).get('lost')!.stamp).toBe(Infinity);
    const last = await invalidate('b');
    await mirror.update();
    expect(await untouched('lost', stamp)).toBeUndefined();
    expect([...(await mirror.fetch(['lost', 'b'])).values()].map(({ stamp }) => stamp)).toEqual([lost, last]);
  });

  scenario('does not vouch across more records than one reply holds', async (fleet) => {
    const { mirror, invalidate, untouched } = await setUp(fleet);
    const stamp = await invalidate('a');
    await mirror.update();
    await invalidate('skipped');
    await invalidate(tags('flood', 5000));
    await mirror.update();
    expect(await untouched('skipped', stamp)).toBeUndefined();
  });

  scenario('past 50,000 records, no longer vouches for the time of the older half', async (fleet) => {
    const { mirror, invalidate, untouched } = await setUp(fleet);
    const stamps: number[] = [];
    for (let round = 0; round < 13; round++) {
      stamps.push(await invalidate(tags(`${round}`, 4000)));
      await mirror.update();
    }
    expect([await untouched('1:0', stamps[0]!), await untouched('12:0', stamps[8]!)]).toEqual([undefined, false]);
  });
});
