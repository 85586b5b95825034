import { startCluster } from '../support/topologies.js';
import { describeReleases } from './suite.js';

describeReleases('a Cluster', startCluster);
