import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { expectEverythingToWork } from '../outages/workout.js';
import { withOwnRedis } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { clientsOf } from '../support/server-view.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

describe('a server whose new users have every channel, as in Redis 6.2', () => {
  const scenario = withOwnRedis(() => startSingle({ config: ['acl-pubsub-default allchannels'] }));

  scenario('takes the ACL rule in the production page, which then allows no other channel', async (fleet) => {
    const [, ...rule] = /^ACL SETUSER[^`]*/m.exec(read('docs/production.md'))![0].trim().split(/\s+/);
    await command(fleet.server, 'ACL', ...rule);
    const redis = { host: '127.0.0.1', port: fleet.server.port, username: 'cache', password: 'secret' };
    await expectEverythingToWork(...(await fleet.pair({ redis, namespace: 'shop' })));
    await expect(command(redis, 'PUBLISH', 'other', 'message')).rejects.toThrow('NOPERM');
  });
});

describe('a subscriber in RESP2, which is all that ioredis 5 has', () => {
  withOwnRedis(startSingle)('logs in again under the ACL rule in the production page', async (fleet) => {
    const [, , , ...rule] = /^ACL SETUSER[^`]*/m.exec(read('docs/production.md'))![0].trim().split(/\s+/);
    for (const user of ['first', 'second']) await command(fleet.server, 'ACL', 'SETUSER', user, ...rule);
    const clock = new ManualClock();
    let username = 'first';
    const redis = { host: '127.0.0.1', port: fleet.server.port, protocol: 2 as const };
    const credentials = () => ({ username, password: 'secret' });
    const [a, b] = await fleet.pair({ redis, namespace: 'shop', clock, credentials });
    username = 'second';
    await clock.advance('2m');
    const subscribers = async () => (await clientsOf(fleet.server)).filter(({ subscriber }) => subscriber);
    await until(async () => (await subscribers()).map(({ user }) => user).join() === 'second,second');
    await expectEverythingToWork(a, b);
    expect(a.logs).toEqual([]);
  });
});

describe('the range of ioredis', () => {
  it('begins at 5.2.5, since 5.0.0 fails at import', () => {
    expect(JSON.parse(read('package.json')).peerDependencies.ioredis).toMatch(/^\^5\.2\.5 /);
  });
});
