import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { expectEverythingToWork } from '../outages/workout.js';
import { withOwnRedis, type Fleet, type Scenario } from '../support/fleet.js';
import { DEFAULT_TIMEOUT, untilConnected, type Instance } from '../support/instance.js';
import { command, type RedisAddress } from '../support/redis-address.js';
import { Row } from '../support/row.js';
import { clientsOf } from '../support/server-view.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { outagesOf } from './observed.js';

/** Gives a user this password and no other. Every password here begins with "hunter". */
async function grant({ topology }: Fleet, username: string, password: string) {
  await topology.onPrimaries('ACL', 'SETUSER', username, 'on', 'resetpass', `>${password}`, '~*', '&*', '+@all');
  return { username, password };
}

function withLogin(address: RedisAddress, login: { username: string; password: string }): RedisAddress {
  if (typeof address === 'string') return address.replace('//', `//${login.username}:${login.password}@`);
  return 'nodes' in address ? { ...address, options: { redisOptions: login } } : { ...address, ...login };
}

const clients = async ({ topology }: Fleet) => clientsOf(...(await topology.primaries()));

/** It waits, since the test's own connections take a moment to go. */
async function untilAllAre(fleet: Fleet, username: string): Promise<void> {
  await until(async () => [...new Set((await clients(fleet)).map(({ user }) => user))].join() === username);
}

function expectNoPassword({ logs, events, cache }: Instance): void {
  expect(JSON.stringify([logs, events, cache.stats()])).not.toContain('hunter');
}

const TOPOLOGIES = { 'one Redis': startSingle, Sentinel: startSentinel, Cluster: startCluster };

// Jest runs concurrent tests together only within one `describe`, so there is none.
for (const [topology, start] of Object.entries(TOPOLOGIES)) {
  const scenario: Scenario = (name, body) => withOwnRedis(start)(`on ${topology}, ${name}`, body);

  scenario('credentials log in every connection, and are asked for again for new ones', async (fleet) => {
    let login = await grant(fleet, 'app', 'hunter1');
    const [a, b] = await fleet.pair({ credentials: async () => login });
    await expectEverythingToWork(a, b);
    await untilAllAre(fleet, 'app');

    login = await grant(fleet, 'app', 'hunter2');
    await fleet.topology.onPrimaries('CLIENT', 'KILL', 'USER', 'app');
    for (const { cache } of [a, b]) await until(async () => (await cache.clear()).propagated);
    await untilConnected(a.cache, b.cache);
    await expectEverythingToWork(a, b);
    await untilAllAre(fleet, 'app');
    expectNoPassword(a);
  });

  scenario('credentials are renewed on the open connections within ten minutes', async (fleet) => {
    const clock = new ManualClock();
    let login = await grant(fleet, 'first', 'hunter1');
    let asked = 0;
    const a = await fleet.start({ clock, credentials: async () => (asked++, login) });
    await new Row().read(a);
    const before = (await clients(fleet)).filter(({ user }) => user === 'first');
    const askedBefore = asked;

    // Another user, since that shows in CLIENT LIST.
    login = await grant(fleet, 'second', 'hunter2');
    for (let minute = 0; minute < 10; minute++) {
      await clock.advance('1m');
      await a.cache.delete('key');
    }
    await untilAllAre(fleet, 'second');
    // Under RESP2 a subscriber cannot send AUTH, so that one may have been replaced.
    const kept = before.filter(({ subscriber }) => !subscriber).map((client) => ({ ...client, user: 'second' }));
    expect(await clients(fleet)).toEqual(expect.arrayContaining(kept));
    expect(asked - askedBefore).toBeLessThanOrEqual(10 * before.length);
    expect(outagesOf(a)).toBe(0);
    expectNoPassword(a);
  });

  scenario('credentials that fail or are wrong leave the app running, with the cause in the log', async (fleet) => {
    const login = await grant(fleet, 'app', 'hunter1');
    const troubles = {
      'the token service is down': () => Promise.reject(new Error('the token service is down')),
      WRONGPASS: async () => ({ ...login, password: 'hunter0' }),
    };
    for (const [cause, trouble] of Object.entries(troubles)) {
      let answer = trouble;
      const a = await fleet.start({ credentials: () => answer(), connected: false });
      expect(await new Row().read(a)).toBe('v1');
      await until(() => a.logs.some((line) => line.includes(cause)));
      answer = async () => login;
      await untilConnected(a.cache);
      expectNoPassword(a);
    }
  });

  scenario('credentials that never come do not hold up start-up, and are asked for again', async (fleet) => {
    const login = await grant(fleet, 'app', 'hunter1');
    let answer = new Promise<typeof login>(() => undefined);
    const a = await fleet.start({ ...DEFAULT_TIMEOUT, credentials: () => answer, connected: false });
    expect(await new Row().read(a)).toBe('v1');
    answer = Promise.resolve(login);
    await untilConnected(a.cache);
  });

  scenario('a password that has changed is named as the cause, and is tried ever more rarely', async (fleet) => {
    const login = await grant(fleet, 'app', 'hunter1');
    const a = await fleet.start({ address: withLogin(fleet.topology.address, login) });
    await grant(fleet, 'app', 'hunter2');
    await fleet.topology.onPrimaries('CLIENT', 'KILL', 'USER', 'app');
    await new Row().read(a);
    await sleep(3000);
    await command(fleet.server, 'ACL', 'LOG', 'RESET');
    await sleep(5000);
    const refusals = await command<unknown[][]>(fleet.server, 'ACL', 'LOG');
    const logins = refusals.reduce((sum, [, count]) => sum + Number(count), 0);
    expect({ log: a.logs.join('\n'), fewLogins: logins <= 12 }).toEqual({
      log: expect.stringContaining('WRONGPASS'),
      fewLogins: true,
    });
    expectNoPassword(a);
  });
}

const withPassword = withOwnRedis(() => startSingle({ config: ['requirepass hunter1'] }));
withPassword('credentials with no username log in as the default user', async (fleet) => {
  await expectEverythingToWork(...(await fleet.pair({ credentials: async () => ({ password: 'hunter1' }) })));
});
