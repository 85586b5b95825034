import { describe, expect } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { Cli } from './bin.js';
import { reading } from './reading.js';
import { writing } from './writing.js';

describe.each([
  ['one Redis', () => startSingle()],
  ['Sentinel', () => startSentinel()],
  ['Cluster', () => startCluster({ replicas: true })],
])('the command on %s', (_name, start) => {
  const scenario = withSharedRedis(start);
  reading(scenario);
  writing(scenario);

  scenario('ends by itself after each command, and says nothing on stderr', async (fleet) => {
    await (await fleet.start()).cache.set('row', 1);
    for (const line of ['status', 'keys', 'inspect row', 'delete row', 'invalidate-tag rows', 'clear --yes']) {
      expect([line, await new Cli(fleet).run(...line.split(' '))]).toMatchObject([line, { code: 0, stderr: '' }]);
    }
  });
});
