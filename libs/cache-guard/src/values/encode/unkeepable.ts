/** What is wrong with a part of a value, and what to do about it. It never repeats the value. */
export interface Problem {
  /** Ends the sentence "value.items[2] …". */
  readonly fault: string;
  readonly cure: string;
}

/** One step down into a value: an index, a property name, or a place in a Map, a Set or an encoded form. */
export type Step = number | string | { readonly place: string };

const SHOWN_STEPS = 12;
const FIELD_NAME = /^[A-Za-z_$]{1,30}\d?$/;
const MANY_CAPITALS = /(?:[A-Z][^A-Z]*){6}/;

/** The cure for a class that cannot be rebuilt from its fields. */
export const REGISTER = 'add { type, encode, decode } for its class to the "types" option, or use plain data';

/** A value, or an argument, that the cache cannot keep faithfully. The message gives the path and the cure. */
export class UnkeepableValueError extends Error {
  override readonly name = 'UnkeepableValueError';
}

/** The way from the root of a value to the part that is being encoded. */
export class Path {
  readonly steps: Step[] = [];

  constructor(private readonly root: string) {}

  /** Throws the {@link UnkeepableValueError} for that part. */
  refuse(fault: string, cure: string): never {
    const shown = this.steps.slice(0, SHOWN_STEPS).map(showStep).join('');
    throw new UnkeepableValueError(
      `${this.root}${shown}${this.steps.length > SHOWN_STEPS ? '…' : ''} ${fault}: ${cure}.`,
    );
  }
}

function showStep(step: Step): string {
  if (typeof step === 'number') return `[${step}]`;
  if (typeof step === 'object') return `<${step.place}>`;
  // The keys of a dictionary are data (addresses, ids, tokens), and this message goes to the log.
  return FIELD_NAME.test(step) && !MANY_CAPITALS.test(step) ? `.${step}` : '.<key>';
}
