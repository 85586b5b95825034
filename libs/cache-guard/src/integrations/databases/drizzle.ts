import { ownValue } from '../../values/encode/properties.js';
import type { DatabaseLibrary } from './library.js';
import { watchDrizzle } from './transactions/drizzle.js';
import { holds } from './marks.js';

const KIND = Symbol.for('drizzle:entityKind');

/** Drizzle: a database of any dialect. Its rows are plain. */
export const drizzle: DatabaseLibrary = {
  name: 'Drizzle',
  clientOf(provided) {
    // What `withReplicas` makes stands for its primary.
    const candidate = holds(provided, '$primary') ? (ownValue(provided, '$primary') as object) : provided;
    const isDatabase = holds(candidate, 'dialect', 'session', '_', 'query');
    return isDatabase && ownValue(candidate.constructor, KIND) !== undefined ? candidate : undefined;
  },
  classesOf: () => [],
  hasReplicas: (database, provided) => database !== provided,
  hidesPostgres(database) {
    const isHidden =
      /^Pg/.test(kindOf(ownValue(database, 'dialect') as object)) && !/^(NodePg|PostgresJs)/.test(kindOf(database));
    return isHidden ? 'Use drizzle-orm/node-postgres or drizzle-orm/postgres-js' : undefined;
  },
  watch: watchDrizzle,
};

function kindOf({ constructor }: object): string {
  return String(ownValue(constructor, KIND));
}
