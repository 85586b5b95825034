import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { claims } from './claims.js';
import { coldLoads } from './cold-loads.js';
import { storedEntries } from './stored-entries.js';

describe.each([
  { name: 'one Redis', start: startSingle, tripsOfSet: 1, hitStreak: 1000 },
  { name: 'Sentinel', start: startSentinel, tripsOfSet: 1, hitStreak: 1000 },
  { name: 'Cluster', start: startCluster, tripsOfSet: 2, hitStreak: 20 },
])('round trips on $name', ({ start, tripsOfSet, hitStreak }) => {
  // A `set` that is held up for long is sent again, so no other test may keep the event loop busy.
  const scenario = withSharedRedis(start, { concurrent: false });
  describe('a cold load', () => coldLoads(scenario));
  describe('a stored entry', () => storedEntries(scenario, tripsOfSet));
  describe('the claim beside a lookup', () => claims(scenario, hitStreak));
});
