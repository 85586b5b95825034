import { describe, expect } from '@jest/globals';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { expectEverythingToWork } from '../outages/workout.js';
import { withOwnRedis } from '../support/fleet.js';
import { untilConnected } from '../support/instance.js';
import { command } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';

const LIFE_MINUTES = 15;

describe('tokens that expire after 15 minutes, as those of AWS IAM and Azure Entra do', () => {
  withOwnRedis(startSingle)('are renewed in time for an hour, on every connection', async (fleet) => {
    const clock = new ManualClock();
    // Each minute has a token, and each token is a user. Redis closes a user's connections when it is deleted, which is
    // what Entra does to a connection whose last AUTH has expired.
    let minute = 0;
    const issue = () =>
      command(fleet.server, 'ACL', 'SETUSER', `app-${minute}`, 'on', `>token-${minute}`, '~*', '&*', '+@all');
    await issue();
    let login = { username: 'app-0', password: 'token-0' };
    const [a, b] = await fleet.pair({ clock, credentials: async () => login });
    const marks = [a.events.length, b.events.length];
    expect(await command(fleet.server, 'CLIENT', 'LIST')).toContain('user=app-0');

    for (minute = 1; minute <= 60; minute++) {
      await issue();
      login = { username: `app-${minute}`, password: `token-${minute}` };
      await clock.advance('1m');
      for (const { cache } of [a, b]) expect(await cache.delete('key')).toEqual({ propagated: true });
      const expired = `app-${minute - LIFE_MINUTES}`;
      await until(async () => !(await command<string>(fleet.server, 'CLIENT', 'LIST')).includes(`user=${expired} `));
      await command(fleet.server, 'ACL', 'DELUSER', expired);
    }
    const events = [a, b].flatMap((instance, index) => instance.events.slice(marks[index]));
    expect(events.filter((event) => event.type === 'connection')).toEqual([]);

    await command(fleet.server, 'CLIENT', 'KILL', 'TYPE', 'normal');
    for (const { cache } of [a, b]) await until(async () => (await cache.delete('key')).propagated);
    await untilConnected(a.cache, b.cache);
    await expectEverythingToWork(a, b);
    expect([...a.logs, ...b.logs].join()).not.toContain('token-');
  });
});
