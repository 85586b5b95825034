import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { busyKey } from './busy-key.js';
import { leaseWaiters } from './lease-waiters.js';
import { mixedPolicies } from './mixed-policies.js';
import { silentRedis } from './silent-redis.js';
import { transactionsAcrossInstances, transactionWrites } from './transaction-writes.js';

const topologies = { 'memory only': undefined, 'one Redis': startSingle, Cluster: startCluster };

for (const [topology, start] of Object.entries(topologies)) {
  describe(topology, () => {
    const scenario = withSharedRedis(start);
    describe('a set in a transaction', () => transactionWrites(scenario));
    describe('one key under two policies', () => mixedPolicies(scenario));
    describe('a key that is written all the time', () => busyKey(scenario));
    if (!start) return;
    describe('a transaction across instances', () => transactionsAcrossInstances(scenario));
    describe('twelve instances that ask for one key', () => leaseWaiters(scenario));
    describe('a silent Redis', () => silentRedis(scenario));
  });
}
