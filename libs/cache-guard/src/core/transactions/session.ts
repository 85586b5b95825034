import type { Clock, Timer } from '../../support/clock.js';
import type { Change } from '../model/change.js';
import type { ParentLoad } from '../model/parent-load.js';
import type { LoadScope, UnitOfWork } from '../scope/load-scope.js';
import {
  JointTransaction,
  Transaction,
  type Member,
  type TransactionHolder,
  type UnitTransactions,
} from '../scope/transaction.js';
import type { Invalidator } from '../write/invalidator.js';
import type { UncommittedRows } from './uncommitted-rows.js';

/** A session that makes no query from one check to the next has probably been forgotten. */
const IDLE_CHECK_MS = 15_000;

/** How a transaction is begun and ended: around a callback, by separate calls, or by statements that were not seen. */
export type Style = 'callback' | 'calls' | 'unseen';

/** What every session needs. */
export interface SessionParts {
  readonly scope: LoadScope;
  readonly invalidator: Invalidator;
  readonly clock: Clock;
  readonly rows: UncommittedRows;
  /** Those that cover the code which awaited their opening. */
  readonly awaited: Set<Session>;
  /** Those whose transaction is open. */
  readonly begun: Set<Session>;
  /** The ends that drivers have reported, until their changes are made. */
  readonly endings: Set<Promise<void>>;
  end(transaction: Transaction): Promise<void>;
}

/**
 * Follows a database transaction, as a library's wrapper, a driver's adapter or both report it. Its code is known in
 * the first of these ways that applies:
 *
 * 1. By its async context, if a wrapper opened it. Those callers' changes are held back.
 * 2. By the unit of work that began it or has used it. See {@link JointTransaction}.
 * 3. Not at all. Then any invalidation may be its own, so all since its start are repeated at its end.
 *    And any `set` outside a unit of work may be its own, so none is stored once it has written.
 */
export class Session implements TransactionHolder, Member {
  /** The load whose loader opened it. */
  readonly owner: ParentLoad | undefined;
  hasWritten = false;
  private readonly outer: Transaction | undefined;
  private unit: UnitTransactions | undefined;
  /** Holds back the changes of the callers in its context. */
  private transaction: Transaction | undefined;
  /** The other transactions that hold back changes which may be this one's. */
  private readonly related = new Set<Transaction>();
  private hasContext = false;
  private isOpening = false;
  private isOnDriver = false;
  private hasFailed = false;
  /** Whether code that is known in neither way has used it. */
  private isHandedOn = false;
  private stopCovering: (() => void) | undefined;
  private idleCheck: Timer | undefined;
  private wasUsed = true;

  constructor(
    private readonly parts: SessionParts,
    private readonly style: Style,
  ) {
    const { scope } = parts;
    this.outer = scope.transaction();
    this.owner = style === 'unseen' ? undefined : scope.parent();
    this.unit = scope.unit()?.transactions;
  }

  get open(): Transaction | undefined {
    return (this.transaction ?? this.outer)?.open;
  }

  /** Whether a `BEGIN` that is sent in its context is its own. */
  get awaitsBegin(): boolean {
    return this.isOpening && !this.isOnDriver;
  }

  /** Runs the library's call that opens it, in its context. */
  start<T>(call: () => T): T {
    this.hasContext = this.isOpening = true;
    return this.parts.scope.enterTransaction(this, call);
  }

  /** Says that the library has opened it, so that a later `BEGIN` is another transaction's. */
  opened(): void {
    this.isOpening = false;
  }

  /** Extends its context to the code that awaits `opening`. Only a library with a callback is sure to end it. */
  cover(opening: Promise<unknown>): void {
    this.stopCovering = this.parts.scope.enterAfter(opening, this);
    this.parts.awaited.add(this);
    if (this.style !== 'callback') this.checkIdle();
  }

  /** Takes in every caller for whom `isCallers` is true, though it has not awaited the opening. */
  claim(isCallers: () => boolean): void {
    if (this.hasContext) this.parts.scope.claims.set(this, isCallers);
  }

  /** Runs work that was handed the connection inside its transaction. */
  enter<T>(work: () => T): T {
    const { scope } = this.parts;
    if (!this.transaction || scope.transaction()?.isWithin(this.transaction)) return work();
    try {
      return scope.enterTransaction(this, work);
    } finally {
      // The session itself keeps the scope on.
      scope.leave();
    }
  }

  /** Says that a transaction has begun. */
  begin(): void {
    const { begun, invalidator } = this.parts;
    if (begun.has(this)) return;
    begun.add(this);
    invalidator.log.retain(this);
    this.hasFailed = false;
    this.hasWritten = this.isHandedOn = this.style === 'unseen';
    if (this.hasContext) this.transaction = new Transaction(this.outer?.open, true);
    if (this.style !== 'callback') this.joinUnit();
    // The loader that began it may leave it open, and return rows that its caller rolls back.
    this.owner?.onLoaded(() => void (begun.has(this) && this.hasWritten && this.owner!.markUncommitted(undefined)));
  }

  /** Says that a driver has sent its `BEGIN`, and will report its end. */
  beginOnDriver(): void {
    this.isOnDriver = true;
    this.begin();
  }

  /** Says that the caller makes a query on it. */
  use(mayWrite = true): void {
    this.wasUsed = true;
    const { scope, begun } = this.parts;
    if (!begun.has(this)) return;
    this.hasWritten ||= mayWrite;
    scope.parent()?.markUncommitted(this.owner);
    const callers = scope.transaction();
    if (this.transaction && callers?.isWithin(this.transaction)) return;

    const unit = scope.unit();
    const isKnown = unit?.transactions.has(this) || (this.outer?.isCertain && callers?.isWithin(this.outer));
    if (callers && isKnown) this.relate(callers);
    else this.isHandedOn = true;
    if (this.isHandedOn && this.hasWritten) scope.unfollowed.add(this);
    if (unit && !isKnown && !scope.parent()) this.takeIn(unit);
  }

  /** Says that a result is about to be handed over. Unless its code is known, that may be to a load. */
  answered(): void {
    if (this.parts.scope.unfollowed.has(this)) this.parts.rows.follow(this);
  }

  relate(transaction: Transaction): void {
    this.related.add(transaction);
  }

  evict(changes: readonly Change[]): Promise<unknown> {
    return changes.length > 0 ? this.parts.invalidator.invalidateNow(changes) : Promise.resolve();
  }

  /** The invalidations that its end would make. */
  changesSoFar(): Change[] {
    const held = [this.transaction, ...this.related].flatMap((transaction) => [...(transaction?.changes ?? [])]);
    return this.isHandedOn ? [...held, ...this.parts.invalidator.log.since([this])] : held;
  }

  /** Makes its invalidations so far, as it may have committed and gone on. Its end repeats them. Never rejects. */
  async evictSoFar(): Promise<void> {
    await this.parts.invalidator.invalidateCommitted(this.changesSoFar()).catch(() => undefined);
  }

  /** Says that the transaction, or a part of it, was rolled back or may have been. */
  fail(): void {
    this.hasFailed = true;
    this.transaction?.fail();
  }

  /** Says that the driver has seen its end. Never rejects. */
  endOnDriver(isCommit: boolean): Promise<void> {
    const { endings } = this.parts;
    this.isOnDriver = false;
    const forget = (): void => void endings.delete(ending);
    const ending: Promise<void> = this.end(isCommit).then(forget, forget);
    endings.add(ending);
    return ending;
  }

  /** Ends the transaction. What is repeated after a rollback removes the values that it may have written. */
  async end(isCommit: boolean): Promise<void> {
    const { begun, invalidator, scope } = this.parts;
    // The library has let go of a connection whose transaction is still open, and may yet commit.
    if (this.isOnDriver) return this.abandon();
    if (!begun.delete(this)) return;
    scope.unfollowed.delete(this);
    this.parts.rows.forget(this);
    if (!isCommit) this.fail();
    const { transaction, hasWritten } = this;
    this.transaction = undefined;
    // The loader that began it may return rows that no longer exist.
    if (hasWritten && this.hasFailed && !this.owner?.ended) this.owner?.markUncommitted(undefined);
    if (hasWritten && isCommit && this.unit) this.unit.hasCommitted = true;
    await Promise.all([
      hasWritten && this.isHandedOn ? invalidator.repeat(this) : invalidator.log.release(this),
      this.endRelated(),
      transaction && this.parts.end(transaction),
    ]);
  }

  /** Ends the transaction, and the session with it. */
  async close(isCommit: boolean): Promise<void> {
    await Promise.all([this.end(isCommit), this.detach()]);
  }

  /** Stops following its code, and makes the invalidations that were held back. Its end repeats them. */
  async abandon(): Promise<void> {
    this.fail();
    this.isHandedOn = true;
    await Promise.all([this.detach(), this.endRelated()]);
  }

  /** Gives up its context, and makes the invalidations that it held back. Its end repeats them. */
  async detach(): Promise<void> {
    const { transaction } = this;
    const { scope, awaited } = this.parts;
    if (this.hasContext) scope.leave();
    this.stopCovering?.();
    this.idleCheck?.cancel();
    awaited.delete(this);
    scope.claims.delete(this);
    this.hasContext = this.isOpening = false;
    this.stopCovering = this.transaction = undefined;
    if (!transaction) return;
    this.isHandedOn = true;
    this.relate(transaction);
    transaction.fail();
    await this.parts.end(transaction);
  }

  /** A job may hand one transaction to many units. They share one record of it, unless they have others open. */
  private takeIn(unit: UnitOfWork): void {
    const own = unit.transactions;
    this.unit ??= own;
    if (own !== this.unit && !own.isEmpty) return;
    this.unit.hasCommitted ||= own.hasCommitted;
    unit.transactions = this.unit;
    this.joinUnit();
  }

  private joinUnit(): void {
    if (!this.unit || this.unit.has(this)) return;
    this.unit.add(this);
    // The unit's code may go on after its response has been sent.
    this.parts.scope.retain();
  }

  private async endRelated(): Promise<void> {
    if (this.unit?.has(this)) {
      this.unit.delete(this);
      this.parts.scope.leave();
    }
    const related = [...this.related];
    this.related.clear();
    await Promise.all(
      related.map(async (other) => {
        if (this.hasFailed) other.fail();
        if (other instanceof JointTransaction && other.leave(this)) return this.parts.end(other);
        if (other.open !== other || !other.isCertain) return this.evict([...other.changes]);
        // Its values may be those of rows that it has yet to commit. What the app declared keeps all until its end.
        return other.isNoticed ? this.evict([...other.invalidations]) : undefined;
      }),
    );
  }

  private checkIdle(): void {
    if (!this.wasUsed) return void this.detach();
    this.wasUsed = false;
    this.idleCheck = this.parts.clock.after(IDLE_CHECK_MS, () => this.checkIdle());
  }
}
