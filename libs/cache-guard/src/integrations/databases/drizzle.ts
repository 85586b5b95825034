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
  watch: watchDrizzle,
};
