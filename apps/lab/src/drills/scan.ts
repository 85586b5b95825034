import { SEEDED_PRODUCTS } from '../../../demo/src/database/migrate.js';
import { cycle, sendTraffic } from '../rig/traffic.js';
import { atMost, defineDrill, NO_ERRORS, shown, unlessSlow } from './drill.js';

const FIRST_MISSING_ID = 1_000_000;
const SIZES = {
  full: { missing: 50_000, existing: SEEDED_PRODUCTS, perSecond: undefined },
  quick: { missing: 2500, existing: 20, perSecond: 600 },
};

/** Cache penetration: ids that do not exist can never be hits. */
export const scan = defineDrill({
  name: 'scan',
  title: 'Scan of missing ids',
  summary: 'A bot asks for ids that do not exist, so nothing is a hit.',
  describe: (size) =>
    `${shown(SIZES[size].missing)} distinct missing ids are asked for, then ${shown(SIZES[size].existing)} that exist. ` +
    'Guarded asks a Bloom filter first; unguarded has no cache, which could not help.',

  async run(rig, guarded, size) {
    const { missing, existing, perSecond } = SIZES[size];
    await rig.start({ cache: { enabled: guarded } });

    const product = (n: number): number | undefined => (n < missing ? FIRST_MISSING_ID + n : undefined);
    const scanned = await sendTraffic(rig.urls, { connections: 100, perSecond, product, expectedStatus: 404 });
    const queries = await rig.takeQueries();
    const found = await sendTraffic(rig.urls, { connections: 20, product: cycle(existing, (n) => n < existing) });

    return {
      'Queries for missing ids': queries.length,
      'Missing ids not given a 404': scanned.errors,
      'Existing ids refused': found.errors,
    };
  },

  headline: ['Queries for missing ids'],
  targets: (size) => ({
    'Queries for missing ids': unlessSlow(
      atMost(SIZES[size].missing / 500),
      'Redis answers too late, and the filter lets ids through',
    ),
    'Missing ids not given a 404': NO_ERRORS,
    'Existing ids refused': NO_ERRORS,
  }),
});
