import { describeBehaviour } from './suite.js';

describeBehaviour('memory only');
