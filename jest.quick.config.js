import everything from './jest.config.js';

// The core and the Nest layer, in memory and on one Redis. Add a folder or a spec here if it takes only seconds.
const QUICK = [
  'libs/',
  'test/behaviour/(format|memory|single)',
  'test/classes/',
  'test/context/(callers|routes|stores)',
  'test/edge/',
  'test/integrations/',
  'test/nest/',
  'test/protection/(lifetimes|with-redis)',
  'test/redis/',
  'test/replica-lag/rules',
  'test/transactions/libraries',
];

// These hardly wait, and each worker has to warm up.
export default { ...everything, maxWorkers: 3, testRegex: QUICK.map((start) => `/${start}.*\\.spec\\.ts$`) };
