import { ownValue } from '../../values/encode/properties.js';
import type { DatabaseLibrary } from './library.js';
import { holds } from './marks.js';

const KIND = Symbol.for('drizzle:entityKind');

/** Drizzle: a database of any dialect. Its rows are plain. */
export const drizzle: DatabaseLibrary = {
  name: 'Drizzle',
  clientOf(candidate) {
    const isDatabase = holds(candidate, 'dialect', 'session', '_', 'query');
    return isDatabase && ownValue(candidate.constructor, KIND) !== undefined ? candidate : undefined;
  },
  classesOf: () => [],
};
