import { startCluster } from '../support/topologies.js';
import { describeBehaviour } from './suite.js';

describeBehaviour('Cluster', startCluster);
