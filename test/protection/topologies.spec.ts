import { describe } from '@jest/globals';
import { withSharedRedis } from '../support/fleet.js';
import { startCluster, startSingle } from '../support/topologies.js';
import { batches } from './batches.js';
import { bloomProbes } from './bloom-probes.js';
import { breaker } from './breaker.js';
import { errorClasses } from './error-classes.js';
import { lateAndAborted } from './late-and-aborted.js';
import { letterCase } from './letter-case.js';
import { limits } from './limits.js';
import { missingData } from './missing-data.js';
import { nestedLoads } from './nested-loads.js';
import { oldValues } from './old-values.js';
import { overload } from './overload.js';
import { results } from './results.js';
import { tenants } from './tenants.js';

const topologies = { 'memory only': undefined, 'one Redis': startSingle, Cluster: startCluster };
const suites = {
  limits,
  overload,
  breaker,
  tenants,
  errorClasses,
  lateAndAborted,
  oldValues,
  missingData,
  bloomProbes,
  letterCase,
  batches,
  nestedLoads,
  results,
};

for (const [topology, start] of Object.entries(topologies)) {
  describe(topology, () => {
    const scenario = withSharedRedis(start);
    for (const [name, suite] of Object.entries(suites)) describe(name, () => suite(scenario));
  });
}
