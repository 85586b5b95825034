import type { Clock, Timer } from '../../support/clock.js';
import type { LoadScope } from '../load/load-scope.js';
import type { ParentLoad } from '../model/parent-load.js';
import { HeldChanges } from '../write/held-changes.js';
import type { Invalidator } from '../write/invalidator.js';
import { Transaction, type TransactionHolder } from '../write/transaction.js';

/** A session that makes no query from one check to the next has probably been forgotten. */
const IDLE_CHECK_MS = 15_000;
const MOST_REPEATS = 100_000;

/** What every session needs. */
export interface SessionParts {
  readonly scope: LoadScope;
  readonly invalidator: Invalidator;
  readonly clock: Clock;
  /** Those that have an async context. */
  readonly sessions: Set<Session>;
  end(transaction: Transaction): Promise<void>;
}

/**
 * A database connection whose transactions begin and end by separate calls, with no callback around them.
 *
 * The code that awaited its opening is inside them. Other code may be handed the connection, and may show only by its
 * queries. Then no invalidation can be told to be the transaction's, so all since its start are repeated at its end.
 */
export class Session implements TransactionHolder {
  private readonly outer: Transaction | undefined;
  /** The load whose loader opened it. */
  private readonly owner: ParentLoad | undefined;
  private transaction: Transaction | undefined;
  /** Every invalidation that this instance has made since the transaction began. */
  private repeats: HeldChanges | undefined;
  private isHandedOn = false;
  private leaveScope: (() => void) | undefined;
  private idleCheck: Timer | undefined;
  private wasUsed = true;

  constructor(
    private readonly parts: SessionParts,
    opening: Promise<unknown> | undefined,
  ) {
    this.outer = parts.scope.transaction();
    this.owner = parts.scope.parent();
    if (!opening) return;
    this.leaveScope = parts.scope.enterAfter(opening, this);
    parts.sessions.add(this);
    this.checkIdle();
  }

  get open(): Transaction | undefined {
    return (this.transaction ?? this.outer)?.open;
  }

  /** Says that a transaction has begun. */
  begin(): void {
    if (this.repeats) return;
    this.parts.invalidator.recorders.add((this.repeats = new HeldChanges(MOST_REPEATS)));
    this.isHandedOn = !this.leaveScope;
    if (this.leaveScope) this.transaction = new Transaction(this.outer?.open, true);
  }

  /** Runs work that was handed the connection inside its transaction. */
  enter<T>(work: () => T): T {
    if (!this.transaction || this.holdsCaller) return work();
    const { scope } = this.parts;
    try {
      return scope.enterTransaction(this, work);
    } finally {
      // The session itself keeps the scope on.
      scope.leave();
    }
  }

  /** Takes in every caller for whom `isCallers` is true, though it has not awaited the opening. */
  claim(isCallers: () => boolean): void {
    if (this.leaveScope) this.parts.scope.claims.set(this, isCallers);
  }

  /** Says that its library is sure to end it, so that it may be idle for as long as it likes. */
  keep(): void {
    this.idleCheck?.cancel();
  }

  /** Says that the caller makes a query on it. */
  use(): void {
    this.wasUsed = true;
    if (!this.repeats) return;
    this.parts.scope.parent()?.markUncommitted(this.owner);
    this.isHandedOn ||= !this.holdsCaller;
  }

  /** Says that the transaction, or a part of it, was rolled back or may have been. */
  fail(): void {
    this.transaction?.fail();
  }

  /** Ends the transaction. What is repeated after a rollback removes the values that it may have written. */
  async end(isCommit: boolean): Promise<void> {
    const { transaction, repeats } = this;
    const { invalidator } = this.parts;
    if (!isCommit) this.fail();
    this.transaction = this.repeats = undefined;
    if (repeats) invalidator.recorders.delete(repeats);
    const changes = repeats && this.isHandedOn ? repeats.list() : [];
    await Promise.all([
      changes.length > 0 && invalidator.invalidateNow(changes),
      transaction && this.parts.end(transaction),
    ]);
  }

  /** Ends the transaction, and the session with it. */
  async close(isCommit: boolean): Promise<void> {
    await Promise.all([this.end(isCommit), this.detach()]);
  }

  /** Gives up its async context, and makes the invalidations that it held back. Its end repeats them. */
  async detach(): Promise<void> {
    const { transaction } = this;
    this.leaveScope?.();
    this.idleCheck?.cancel();
    this.parts.sessions.delete(this);
    this.parts.scope.claims.delete(this);
    this.leaveScope = this.transaction = undefined;
    if (!transaction) return;
    this.isHandedOn = true;
    this.repeats!.add(transaction.changes.list());
    transaction.fail();
    await this.parts.end(transaction);
  }

  private get holdsCaller(): boolean {
    return this.transaction !== undefined && this.parts.scope.transaction()?.isWithin(this.transaction) === true;
  }

  private checkIdle(): void {
    if (!this.wasUsed) return void this.detach();
    this.wasUsed = false;
    this.idleCheck = this.parts.clock.after(IDLE_CHECK_MS, () => this.checkIdle());
  }
}
