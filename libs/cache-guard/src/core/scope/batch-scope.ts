import { types } from 'node:util';
import { OwnStorage } from '../../inputs/storages.js';
import type { ParentLoad } from '../model/parent-load.js';

/** Whoever asks a DataLoader for a row. */
export type Taker = ParentLoad | Batch;

/** A row is old if it was read before an invalidation. Only the load that read it, if any, may still be stored. */
export type OnlyFor = ParentLoad | 'nobody';

/** One call of a DataLoader's batch function. If that takes an old row, any of its own rows may be made from it. */
export class Batch {
  /** Set once it has taken an old row: the load that may use its rows and still be stored. */
  onlyFor: OnlyFor | undefined = undefined;
  /** Those who wait for its rows, until it has ended. */
  takers: Set<Taker> | undefined = new Set();

  /** Notes that it has taken an old row, and returns the takers that have yet to hear of it. */
  takeOldRow(onlyFor: OnlyFor): Iterable<Taker> {
    if (!this.takers || this.onlyFor === onlyFor || this.onlyFor === 'nobody') return [];
    // Where two loads read its old rows, each would get a row that the other read.
    this.onlyFor = this.onlyFor ? 'nobody' : onlyFor;
    return this.takers;
  }

  end(): void {
    this.takers = undefined;
  }
}

/** Knows which batch function is calling. `LoadScope` cannot tell, since a batch has the context of its first caller. */
export class BatchScope {
  private readonly storage = new OwnStorage<Batch>();
  private running = 0;

  get current(): Batch | undefined {
    return this.storage.getStore();
  }

  /** Calls a batch function, and ends the batch when all of its rows are there. */
  run(batch: Batch, batchFunction: () => PromiseLike<ArrayLike<unknown>> | undefined): unknown {
    let rows: Promise<ArrayLike<unknown>> | undefined;
    const end = (): void => {
      batch.end();
      // Before Node 24, an enabled storage slows every promise in the process.
      if (--this.running === 0) this.storage.disable();
    };
    this.running++;
    try {
      return this.storage.run(batch, () => {
        const result = batchFunction();
        // DataLoader refuses anything else with an error of its own.
        if (typeof result?.then === 'function') rows = Promise.resolve(result);
        return rows ?? result;
      });
    } finally {
      // Each row may be a promise of its own.
      if (rows) void rows.then((all) => Promise.allSettled(Array.from(all).filter(types.isPromise))).then(end, end);
      else end();
    }
  }
}
