import { startSingle } from '../support/topologies.js';
import { describeReleases } from './suite.js';

describeReleases('one Redis', startSingle);
