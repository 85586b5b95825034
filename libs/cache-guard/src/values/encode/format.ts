// The stored form of a value, described in docs/reference/storage-format.md. Later releases must go on reading it.

/** Starts the text of a value that holds tagged nodes, and the name of each tag. No JSON text starts with it. */
export const MARK = '~';

/** The tags, apart from those of the built-in leaves. A tagged node is an array whose first item is its tag. */
export const TAG = {
  undefined: '~undefined',
  number: '~number',
  bigint: '~bigint',
  date: '~Date',
  map: '~Map',
  set: '~Set',
  array: '~Array',
  error: '~Error',
  class: '~class',
  custom: '~custom',
  adapted: '~adapted',
  reference: '~ref',
} as const;

/** The stamp of a class that has nothing to stamp, and of every class until the text gives it another. */
export const NO_STAMP = '';

const ERROR_FIELDS = new Set(['message', 'cause', 'errors']);
const INDEX = /^\d+$/;

/** How many objects may lie one inside another. */
export const MAX_DEPTH = 200;

/** Whether an array reads as a tagged node. */
export function isTagged(array: readonly unknown[]): boolean {
  const first = array[0];
  return typeof first === 'string' && first[0] === MARK;
}

/** The fields in the state of an instance that come from its class, and not from Error or Array. */
export function fieldsOf(state: object): string[] {
  if (!Array.isArray(state)) return Object.keys(state);
  if (state[0] === TAG.error) return Object.keys(state[2]).filter((key) => !ERROR_FIELDS.has(key));
  return state[0] === TAG.array ? Object.keys(state[2]).filter((key) => !INDEX.test(key)) : [];
}
