import { Session, type SessionParts } from './session.js';
import { controlOf, isScript, mayCommit, mayWrite, startsAsRead, type Control } from './statements.js';

/** A statement that has been sent. */
export interface Statement {
  /** Empty if the driver does not show it. */
  readonly text: string;
  readonly control: Control | undefined;
  /** Its place among the statements of its connection. */
  readonly number: number;
  /** The transaction that was open when it was sent. */
  readonly session: Session | undefined;
}

/**
 * How a statement ended. `rolled-back` is PostgreSQL's answer to a rollback, and to the `COMMIT` of a transaction
 * that has failed. `refused` is an error from the server, and `unanswered` any other, such as a timeout.
 */
export type StatementEnd = 'done' | 'rolled-back' | 'refused' | 'unanswered';

/**
 * One connection of a database driver. Its adapter reports each statement when it is sent and when it is answered, both
 * times in the async context of the sender. So in either method, the scope knows whose statement it is.
 *
 * A statement's first words say where a transaction begins and ends. The server's own report corrects that.
 */
export class DatabaseConnection {
  private session: Session | undefined;
  private sent = 0;
  /** The number of the statement that began the transaction. Earlier ones may be answered later. */
  private begunAt = 0;
  private isClosed = false;

  constructor(private readonly parts: SessionParts) {}

  get isInTransaction(): boolean {
    return this.session !== undefined;
  }

  send(text: string): Statement {
    const control = controlOf(text);
    const number = ++this.sent;
    if (control === 'begin' && !this.session) this.begin(number, true);
    const { session } = this;
    if (session) {
      session.use(!session.hasWritten && mayWrite(text));
    } else {
      const unit = this.parts.scope.unit()?.transactions;
      if (unit && !unit.hasCommitted) unit.hasCommitted = !startsAsRead(text);
    }
    return { text, control, number, session };
  }

  /**
   * `inTransaction` is what the server has reported, if it has. Where a promise is returned, the sender must not be
   * given the result until then. It never rejects. `error` is the driver's, if the statement has failed.
   */
  answer(
    statement: Statement,
    outcome: StatementEnd,
    inTransaction: boolean | undefined,
    error?: unknown,
  ): Promise<void> | undefined {
    this.parts.scope.parent()?.heardFromDatabase(error);
    if ((!this.session && !inTransaction && !statement.control) || statement.number < this.begunAt) return undefined;
    const { text, control, number } = statement;
    const isEnd = control === 'commit' || control === 'rollback';
    const isOpen = inTransaction ?? (control === 'begin' && outcome === 'done' && !isScript(text));
    if (isOpen && !this.session && !isEnd) this.begin(number, control === 'begin');
    const { session } = this;
    if (!session) return undefined;

    if (statement.session !== session) session.use(mayWrite(text));
    if (!control) session.answered();
    if (outcome !== 'done' || control === 'undo') session.fail();
    const hasNotBegun = number === this.begunAt && control === 'begin' && outcome !== 'done' && !isScript(text);
    if (!(inTransaction === false || hasNotBegun || (isEnd && outcome !== 'unanswered'))) {
      return session.hasWritten && number > this.begunAt && mayCommit(text) ? session.evictSoFar() : undefined;
    }
    const ending = this.end(control === 'commit');
    // As after COMMIT AND CHAIN.
    if (inTransaction) this.begin(number, false);
    return ending;
  }

  /** Says that it was closed or lost, and its transaction with it. */
  close(): void {
    this.isClosed = true;
    void this.end(false);
  }

  /** A transaction whose `BEGIN` was not seen belongs to nobody, and may have written already. */
  private begin(number: number, wasSeen: boolean): void {
    if (this.isClosed) return;
    const holder = this.parts.scope.holder();
    const opening = wasSeen && holder instanceof Session && holder.awaitsBegin ? holder : undefined;
    this.session = opening ?? new Session(this.parts, wasSeen ? 'calls' : 'unseen');
    this.session.beginOnDriver();
    this.begunAt = number;
  }

  private end(isCommit: boolean): Promise<void> | undefined {
    const { session } = this;
    this.session = undefined;
    return session?.endOnDriver(isCommit);
  }
}
