import { ownValue } from '../../values/encode/properties.js';
import type { DatabaseLibrary } from './library.js';
import { watchKnex } from './transactions/knex.js';
import { holds } from './marks.js';

/** Knex: the function that builds queries. Its rows are plain. */
export const knex: DatabaseLibrary = {
  name: 'Knex',
  clientOf: (candidate) =>
    holds(ownValue(candidate, 'context'), 'client', 'queryBuilder', 'transaction') ? candidate : undefined,
  classesOf: () => [],
  watch: watchKnex,
};
