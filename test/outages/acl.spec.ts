import { readFileSync } from 'node:fs';
import { describe, expect } from '@jest/globals';
import { withOwnRedis } from '../support/fleet.js';
import { untilRecovered } from '../support/instance.js';
import type { RedisAddress } from '../support/redis-address.js';
import { Row } from '../support/row.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { expectEverythingToWork } from './workout.js';

const USER = { username: 'app', password: 'hunter2' };

const page = readFileSync(new URL('../../docs/production.md', import.meta.url), 'utf8');
const documented = /^ACL SETUSER[^`]*/m
  .exec(page)![0]
  .split(/\s+/)
  .filter((word) => /^[-+~&]./.test(word));

function asUser(address: RedisAddress): RedisAddress {
  if (typeof address === 'string') return `${address.replace('//', `//${USER.username}:${USER.password}@`)}/3`;
  return 'nodes' in address ? { ...address, options: { redisOptions: USER } } : { ...address, ...USER };
}

describe.each([
  ['one Redis', startSingle],
  ['Sentinel', startSentinel],
  ['Cluster', startCluster],
])('an ACL user on %s', (_name, start) => {
  const scenario = withOwnRedis(start);

  for (const [name, rights] of Object.entries({
    'the rule in the production page': documented,
    '+@all -@dangerous': ['~shop:*', '&shop:*', '+@all', '-@dangerous'],
  })) {
    scenario(`can do everything with ${name}`, async (fleet) => {
      await fleet.topology.onPrimaries('ACL', 'SETUSER', USER.username, 'on', `>${USER.password}`, ...rights);
      const options = { address: asUser(fleet.topology.address), namespace: 'shop' };
      await expectEverythingToWork(...(await fleet.pair({ ...options, partition: () => 'tenant' })));
      const [a, b] = await fleet.pair(options);
      await expectEverythingToWork(a, b);

      const row = new Row();
      await row.readOn(a, b);
      await fleet.topology.onPrimaries('CLIENT', 'KILL', 'USER', USER.username);
      await untilRecovered(a, b);
      row.value = 'v2';
      expect(await a.cache.delete(row.key)).toEqual({ propagated: true });
      await row.untilCurrentOn(b);
    });
  }
});
