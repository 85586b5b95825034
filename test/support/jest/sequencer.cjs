const { relative } = require('node:path');
const { default: Sequencer } = require('@jest/test-sequencer');

// The starts of the paths of specs that take long, the longest first. Only speed depends on these lists.
const WAITING = [
  'test/trouble/shards',
  'test/trouble/credentials',
  'test/trouble/idle',
  'test/hosted/services',
  'test/postgres/',
  'test/trouble/',
  'test/outages/',
];
const BUSY = [
  'test/protection/topologies',
  'test/demo/',
  'test/behaviour/',
  'test/processes/',
  'test/release/',
  'test/drivers/libraries',
  'test/transactions/stacks',
  'test/deploys/',
  'test/chaos/chaos',
  'test/cli/',
  'test/differential/',
  'test/docs/examples',
  'test/round-trips/',
  'test/read-path/',
  'test/errors/postgres',
];

/** Gives each of `tests` a place between 0 and `end`, evenly apart. */
const spread = (tests, end) => tests.map((test, index) => ({ test, place: (index / tests.length) * end }));

/** Mixes specs that wait with specs that compute, so that the processors stay busy, and leaves no long one for last. */
module.exports = class extends Sequencer {
  sort(tests) {
    const rest = new Set(super.sort(tests));
    const take = (start) =>
      [...rest].filter(
        (test) => relative(test.context.config.rootDir, test.path).startsWith(start) && rest.delete(test),
      );
    const [waiting, busy] = [WAITING.flatMap(take), BUSY.flatMap(take)];
    return [...spread(waiting, 0.75), ...spread(busy, 0.75), ...spread([...rest], 1)]
      .sort((a, b) => a.place - b.place)
      .map(({ test }) => test);
  }
};
