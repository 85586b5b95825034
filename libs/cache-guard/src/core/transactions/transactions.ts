import type { Clock } from '../../support/clock.js';
import type { LoadScope } from '../load/load-scope.js';
import type { Invalidator } from '../write/invalidator.js';
import { Transaction } from '../write/transaction.js';
import { Session, type SessionParts } from './session.js';

/** Begins and ends the cache's side of database transactions. */
export class Transactions implements SessionParts {
  readonly sessions = new Set<Session>();

  constructor(
    readonly scope: LoadScope,
    readonly invalidator: Invalidator,
    readonly clock: Clock,
  ) {}

  /** Runs `work` in a transaction that ends with it. Work that is synchronous, as SQLite's can be, stays so. */
  run<T>(work: () => T, isNoticed: boolean): T {
    const transaction = new Transaction(this.scope.transaction(), isNoticed);
    const end = (hasFailed: boolean): Promise<void> => {
      if (hasFailed) transaction.fail();
      this.scope.leave();
      return this.end(transaction);
    };
    return this.scope.enterTransaction(transaction, () => {
      let result: T;
      try {
        result = work();
      } catch (error) {
        void end(true);
        throw error;
      }
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') {
        void end(false);
        return result;
      }
      return Promise.resolve(result).then(
        (value) => end(false).then(() => value),
        (error: unknown) => end(true).then(() => Promise.reject(error)),
      ) as T;
    });
  }

  /** Says that a part of the caller's transaction was rolled back. */
  fail(): void {
    this.scope.transaction()?.fail();
  }

  /** A session for the code that awaits `opening`. */
  session(opening?: Promise<unknown>): Session {
    return new Session(this, opening);
  }

  async end(transaction: Transaction): Promise<void> {
    // One database transaction inside another has committed by itself, so its changes must not wait for the other.
    const isEarly = transaction.isNoticed && transaction.outer?.open?.isNoticed === true;
    const changes = isEarly ? transaction.changes.list() : [];
    await Promise.all([transaction.end(), changes.length > 0 && this.invalidator.invalidateNow(changes)]);
  }

  /** Makes the invalidations that open sessions hold back. */
  async close(): Promise<void> {
    await Promise.all(Array.from(this.sessions, (session) => session.detach()));
  }
}
