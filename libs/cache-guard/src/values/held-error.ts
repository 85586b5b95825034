import { Snapshot, type Knowledge } from './snapshot.js';

/** A guess, on the high side for a driver's error: an HTTP client's also holds its request and response. */
const HELD_BYTES = 16_384;

/**
 * A not-found error that cannot be encoded, such as TypeORM's, which holds its entity's class. It has no text, so only
 * L1 can keep it. Each caller gets an error of the same class with the same fields.
 */
export class HeldError extends Snapshot {
  private readonly prototype: object | null;
  private readonly fields: PropertyDescriptorMap;

  private constructor(error: Error, knowledge: Knowledge) {
    super('', knowledge);
    this.prototype = Object.getPrototypeOf(error);
    this.fields = { ...Object.getOwnPropertyDescriptors(error), stack: { value: error.stack, writable: true } };
  }

  /** `undefined` where its fields are not all of its state. */
  static of(error: unknown, knowledge: Knowledge): HeldError | undefined {
    const isCopyable = typeof error === 'object' && error !== null && !knowledge.classes.of(error).problem;
    return isCopyable ? new HeldError(error as Error, knowledge) : undefined;
  }

  override get bytes(): number {
    return HELD_BYTES;
  }

  override copy(): unknown {
    return Object.defineProperties(Object.setPrototypeOf(new Error(), this.prototype), this.fields);
  }
}
