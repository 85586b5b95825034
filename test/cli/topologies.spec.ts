import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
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
});
