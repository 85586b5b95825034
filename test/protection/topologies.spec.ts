import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { batches } from './batches.js';
import { breaker } from './breaker.js';
import { limits } from './limits.js';
import { missingData } from './missing-data.js';
import { nestedLoads } from './nested-loads.js';
import { oldValues } from './old-values.js';
import { results } from './results.js';

const topologies = { 'memory only': undefined, 'one Redis': startSingle, Cluster: startCluster };
const suites = { limits, breaker, oldValues, missingData, batches, nestedLoads, results };

for (const [topology, start] of Object.entries(topologies)) {
  describe(topology, () => {
    const scenario = withSharedRedis(start);
    for (const [name, suite] of Object.entries(suites)) describe(name, () => suite(scenario));
  });
}
