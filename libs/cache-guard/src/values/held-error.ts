import { Snapshot, type Knowledge } from './snapshot.js';

/** A guess, on the high side for a driver's error: an HTTP client's also holds its request and response. */
const HELD_BYTES = 16_384;

/**
 * A not-found error that cannot be encoded, such as TypeORM's, which holds its entity's class. It has no text, so only
 * L1 can keep it, and every caller gets the very same error, as those who share a load do.
 */
export class HeldError extends Snapshot {
  constructor(
    private readonly error: unknown,
    knowledge: Knowledge,
  ) {
    super('', knowledge);
  }

  override get bytes(): number {
    return HELD_BYTES;
  }

  override copy(): unknown {
    return this.error;
  }
}
