/** `'not-found'` and `'client-error'` are answers from a working source. Anything else is a `'failure'`. */
export type ErrorClass = 'not-found' | 'client-error' | 'failure';

/**
 * An {@link ErrorClass}, with the failures told apart. `trouble` is a lost connection, a timeout or overload.
 * `bad-query` is any other error that a database sent, and `bug` an error of the language, such as a `TypeError`.
 * What is left as `failure` may be an outage, or only a bad request.
 */
export type Diagnosis = ErrorClass | 'trouble' | 'bad-query' | 'bug';

/** A thrown object, of which nothing is known. */
export type Fields = Readonly<Record<string, unknown>>;

/** What is known of the errors of one library. */
export interface Rule {
  /** Judges the error itself, and not what it wraps. `undefined` for an error that it does not know. */
  classify(error: Fields): Diagnosis | undefined;
  /** The error inside, where that is not `cause`. */
  unwrap?(error: Fields): unknown;
}

/** Whether a value can have fields. */
export function hasFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null;
}

/** A field of something that need not be an object. */
export function field(value: unknown, name: string): unknown {
  return hasFields(value) ? value[name] : undefined;
}

/** Whether a value is a string of that pattern. */
export function matches(value: unknown, pattern: RegExp): boolean {
  return typeof value === 'string' && pattern.test(value);
}
