import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { expectEverythingToWork } from '../outages/workout.js';
import { withOwnRedis } from '../support/fleet.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';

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

describe('the range of ioredis', () => {
  it('begins at 5.2.5, since 5.0.0 fails at import', () => {
    expect(JSON.parse(read('package.json')).peerDependencies.ioredis).toMatch(/^\^5\.2\.5 /);
  });
});
