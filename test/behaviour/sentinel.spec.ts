import { startSentinel } from '../support/topologies.js';
import { describeBehaviour } from './suite.js';

describeBehaviour('Sentinel', startSentinel);
