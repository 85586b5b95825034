import type { Clock } from '../../support/clock.js';
import type { LoadScope } from '../scope/load-scope.js';
import { Transaction } from '../scope/transaction.js';
import type { CacheState } from '../state.js';
import type { ReplicaLag } from '../tiers/replica-lag.js';
import type { Invalidator } from '../write/invalidator.js';
import { Session, type SessionParts } from './session.js';
import { UncommittedRows } from './uncommitted-rows.js';

/** Begins and ends the cache's side of database transactions. */
export class Transactions implements SessionParts {
  readonly awaited = new Set<Session>();
  readonly begun = new Set<Session>();
  readonly endings = new Set<Promise<void>>();
  readonly scope: LoadScope;
  readonly clock: Clock;
  readonly lag: ReplicaLag;
  readonly rows: UncommittedRows;
  /** Those of the calls of {@link run} that are under way. */
  private readonly declared = new Set<Transaction>();
  /** How many have ended, and are making their changes. */
  private ending = 0;

  constructor(
    private readonly state: CacheState,
    readonly invalidator: Invalidator,
  ) {
    ({ scope: this.scope, clock: this.clock, lag: this.lag } = state);
    this.rows = new UncommittedRows(state.scope);
  }

  /** Whether any transaction is known to be open on this instance. */
  get isAnyOpen(): boolean {
    return this.begun.size > 0 || this.declared.size > 0;
  }

  /** Whether changes wait for the end of a transaction. */
  get holdChanges(): boolean {
    const isHolding = [...this.declared].some(({ changes }) => changes.size > 0);
    return isHolding || this.ending > 0 || [...this.begun].some((session) => session.changesSoFar().length > 0);
  }

  /** Runs `work` in a transaction that the app has declared, or in a savepoint. */
  run<T>(work: () => T): T {
    const transaction = new Transaction(this.scope.transaction());
    this.declared.add(transaction);
    return this.scope.enterTransaction(transaction, () =>
      endingWith(work, (isDone) => {
        if (!isDone) transaction.fail();
        this.declared.delete(transaction);
        this.scope.leave();
        return this.end(transaction);
      }),
    );
  }

  /** Runs a library's call that begins a transaction, runs a callback and ends the transaction. */
  runSession<T>(call: (session: Session) => T): T {
    const session = new Session(this, 'callback');
    return session.start(() => {
      session.begin();
      return endingWith(
        () => call(session),
        (isDone) => session.close(isDone),
      );
    });
  }

  /** Says that a part of the caller's transaction was rolled back. */
  fail(): void {
    this.scope.transaction()?.fail();
  }

  async end(transaction: Transaction): Promise<void> {
    // Its changes must not wait for an outer transaction that it has committed without, or may not be a part of.
    const outer = transaction.outer?.open;
    const isEarly = outer !== undefined && (!outer.isCertain || (transaction.isNoticed && outer.isNoticed));
    const changes = isEarly ? [...transaction.changes] : [];
    this.ending++;
    try {
      await Promise.all([transaction.end(), changes.length > 0 && this.invalidator.invalidateNow(changes)]);
    } finally {
      this.ending--;
    }
  }

  /** Ends the open calls of {@link run} as if they had failed, which makes their invalidations. Never rejects. */
  async endDeclared(): Promise<void> {
    for (const transaction of this.declared) transaction.fail();
    await Promise.allSettled(Array.from(this.declared, (transaction) => this.end(transaction)));
  }

  /** Stops caching, since a transaction could go unseen. */
  loseSight(): void {
    this.state.isCaching = false;
    this.invalidator.dropAll();
  }

  /** Makes the invalidations that open sessions hold back, and waits for those of sessions that are ending. */
  async close(): Promise<void> {
    const sessions = new Set([...this.awaited, ...this.begun]);
    await Promise.all([...Array.from(sessions, (session) => session.abandon()), ...this.endings]);
  }
}

/** Calls `end` after `work`, and waits for it. Work that is synchronous, as SQLite's can be, stays so. */
function endingWith<T>(work: () => T, end: (isDone: boolean) => Promise<void>): T {
  let result: T;
  try {
    result = work();
  } catch (error) {
    void end(false);
    throw error;
  }
  if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') {
    void end(true);
    return result;
  }
  return Promise.resolve(result).then(
    (value) => end(true).then(() => value),
    (error: unknown) => end(false).then(() => Promise.reject(error)),
  ) as T;
}
