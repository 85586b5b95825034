import { startSingle } from '../support/topologies.js';
import { describeBehaviour } from './suite.js';

describeBehaviour('one Redis', startSingle);
