import { createHash } from 'node:crypto';
import { describe, expect } from '@jest/globals';
import { Redis } from 'ioredis';
import { withOwnRedis } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { HostedProxy } from './hosted-proxy.js';
import { DRAGONFLY, ENVOY, REDIS_6_2, SERVERLESS, SHARDED, type Service } from './services.js';

type Command = [string, ...(string | number)[]];
const script = (lua: string, ...keys: string[]): Command => ['EVAL', lua, keys.length, ...keys];

// 'a' and 't16961' share a slot.
const CASES: [name: string, service: Service, allowed: Command, refused: Command, error: RegExp][] = [
  ['keys of two slots', SHARDED, ['MGET', 'a', 'b'], script('return 1', 'a', 'b'), /CROSSSLOT/],
  ['CLUSTER', SHARDED, ['DEL', 'a', 'b'], ['CLUSTER', 'SLOTS'], /not allowed/],
  [
    'an undeclared key of another slot',
    SHARDED,
    script(`return redis.call('GET', 'x{t16961}')`, 'a'),
    script(`return redis.call('GET', 'b')`, 'a'),
    /non local key/,
  ],
  [
    'a channel of another slot',
    SERVERLESS,
    script(`return redis.call('PUBLISH', '{a}:bus', 1)`, 'a'),
    script(`return redis.pcall('publish', 'bus', 1)`, 'a'),
    /same slot/,
  ],
  [
    'an undeclared key',
    DRAGONFLY,
    script(`return redis.call('DEL', 'a', 'b')`, 'a', 'b'),
    script(`return redis.call('DEL', 'a', '{a}')`, 'a'),
    /undeclared/,
  ],
  ['error() with a table', REDIS_6_2, script('return 1'), script(`error({ err = 'why' })`), /a table value/],
  ['SUBSCRIBE', ENVOY, ['GET', 'a'], ['SUBSCRIBE', 'bus'], /unknown command/],
];

describe('the proxy for hosted services', () => {
  const scenario = withOwnRedis(startSingle);

  for (const [name, service, allowed, refused, error] of CASES) {
    scenario(`refuses and notes ${name}`, async (fleet) => {
      const proxy = await HostedProxy.start(fleet, service);
      const server = { port: proxy.port };
      await command(server, ...allowed);
      expect(await proxy.takeBroken()).toEqual([]);
      await expect(command(server, ...refused)).rejects.toThrow(error);
      expect(await proxy.takeBroken()).toHaveLength(1);
    });
  }

  scenario('guards a script that is run by its digest, and notes an error that it swallows', async (fleet) => {
    const proxy = await HostedProxy.start(fleet, DRAGONFLY);
    const server = { port: proxy.port };
    const lua = `redis.pcall('GET', 'a') return 7`;
    const digest = createHash('sha1').update(lua).digest('hex');
    await expect(command(server, 'EVALSHA', digest, 0)).rejects.toThrow(/^NOSCRIPT/);
    expect(await command(server, 'SCRIPT', 'LOAD', lua)).toBe(digest);
    expect(await command(server, 'EVALSHA', digest, 0)).toBe(7);
    expect(await proxy.takeBroken()).toHaveLength(1);
  });

  scenario("gives a full server Dragonfly's words", async (fleet) => {
    const server = { port: (await HostedProxy.start(fleet, DRAGONFLY)).port };
    await command(fleet.server, 'CONFIG', 'SET', 'maxmemory', 1);
    await expect(command(server, 'SET', 'a', 1)).rejects.toThrow('ERR Out of memory');
    expect(await command(server, ...script(`return redis.pcall('SET', 'a', 1).err`, 'a'))).toBe('ERR Out of memory');
  });

  for (const protocol of [2, 3] as const) {
    scenario(`passes any bytes in RESP${protocol}`, async (fleet) => {
      const client = new Redis({ host: '127.0.0.1', port: (await HostedProxy.start(fleet, DRAGONFLY)).port, protocol });
      fleet.atEnd(() => client.disconnect());
      const value = Buffer.alloc(1_000_000, '\r\n-OOM \xff$3', 'latin1');
      await client.hset('hash', 'field', value);
      expect((await client.hgetallBuffer('hash')).field!.equals(value)).toBe(true);
      expect(await client.mget('a', 'b')).toEqual([null, null]);
    });
  }
});
