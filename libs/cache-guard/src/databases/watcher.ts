import type { Tracking } from '../core/load/tracking.js';
import type { ParentLoad } from '../core/model/parent-load.js';
import { DatabaseConnection } from '../core/transactions/database-connection.js';
import { Session, type Style } from '../core/transactions/session.js';
import { DEFAULT_LAG_MS } from '../core/tiers/replica-lag.js';
import type { Transactions } from '../core/transactions/transactions.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { intercept, type Interceptor } from '../support/intercept.js';
import { fieldsOf, isObject } from './marks.js';
import type { AnswerListener } from './statement-listener.js';

/** How the rows of the tables hook into their libraries and drivers, and tell one app's cache what happens there. */
export class Watcher {
  /** The session behind each of the libraries' own transaction objects. */
  readonly sessions = new WeakMap<object, Session>();
  /** Set by `CacheGuardPostgresModule`. */
  listener: AnswerListener | undefined;
  private readonly intercepted = new WeakMap<object, Set<string>>();
  private readonly undos = new Set<() => void>();
  /** The calls under way that may send a `BEGIN` before its session is known. */
  private openings = 0;
  private isClosed = false;

  constructor(
    private readonly transactions: Transactions,
    readonly tracking: Tracking,
    private readonly log: Log,
  ) {}

  /** The load whose loader is calling. */
  get load(): ParentLoad | undefined {
    return this.transactions.scope.parent();
  }

  /** Grows with each invalidation that this instance makes or hears. */
  get lastInvalidation(): number {
    return this.transactions.invalidator.lastChangeAt;
  }

  /** Whether any transaction is open on this instance. */
  get isAnyOpen(): boolean {
    return this.transactions.isAnyOpen;
  }

  /** Whether a `BEGIN` that is sent now may be that of a known transaction. */
  get mayBegin(): boolean {
    return this.isAnyOpen || this.openings > 0;
  }

  /** Says that a call may send a `BEGIN`, until the result is called. */
  expectBegin(): () => void {
    let isExpected = true;
    this.openings++;
    return () => {
      if (isExpected) this.openings--;
      isExpected = false;
    };
  }

  /** Runs a step that reaches into a package. If that throws, a transaction could go unseen, so caching stops. */
  attempt(name: string, step: () => void): boolean {
    try {
      step();
      return true;
    } catch (error) {
      this.loseSight(name, messageOf(error), 'Install a supported version of it.');
      return false;
    }
  }

  /** Stops caching, and says why in one line. */
  loseSight(name: string, cause: string, cure: string): void {
    this.transactions.loseSight();
    const fault = `Nothing is cached, because the transactions of ${name} cannot be followed`;
    this.log.warnOnce(fault, `${fault} (${cause}). ${cure}`);
  }

  /** Says that a client of this library reads from replicas. */
  expectReplicas(name: string): void {
    if (!this.transactions.lag.expectReplicas()) return;
    this.log.info(`${name} has read replicas, so "replicaLag" is ${DEFAULT_LAG_MS} ms. Set it if they can lag more.`);
  }

  /** Follows one connection of a driver. */
  connection(): DatabaseConnection {
    return new DatabaseConnection(this.transactions);
  }

  listen(listener: AnswerListener): void {
    this.listener = listener;
  }

  /** Says that the caller reads something that tracking cannot follow. `reason` is a clause about its load. */
  untracked(reason: string): void {
    this.tracking.reader()?.addRows({ tags: [], untracked: reason });
  }

  /** Says that the caller has taken a row that a DataLoader remembers from before an invalidation. */
  tookOldRow(): void {
    if (!this.load) return;
    this.load.markUncommitted(undefined);
    const message =
      'A result is not cached, since it holds a row that a DataLoader remembers from before an invalidation.';
    this.log.warnOnce('old row of a DataLoader', `${message} Call a @CacheableMany method there instead.`);
  }

  /** Has `undo` called when the app closes. The result calls it sooner. */
  onClose(undo: () => void): () => void {
    this.undos.add(undo);
    return () => void (this.undos.delete(undo) && undo());
  }

  /** Wraps a method of a client or of its class, until the app closes. */
  intercept(target: object, name: string, interceptor: Interceptor): void {
    const undo = this.interceptOnce(target, name, interceptor);
    if (undo) this.undos.add(undo);
  }

  /** The same for an object that is soon dropped, and so must not be kept for the undo. */
  interceptBriefly(target: object, name: string, interceptor: Interceptor): void {
    const untilClosed: Interceptor = (proceed, ...call) => (this.isClosed ? proceed() : interceptor(proceed, ...call));
    this.attempt('a database library', () => this.interceptOnce(target, name, untilClosed));
  }

  /** Makes a call that begins a transaction, runs the callback among its arguments and ends the transaction. */
  transaction<T>(call: (args: unknown[]) => T, args: readonly unknown[]): T {
    return this.transactions.runSession((session) => {
      const opening = (callback: (...given: unknown[]) => unknown) =>
        function (this: unknown, ...given: unknown[]): unknown {
          session.opened();
          return callback.apply(this, given);
        };
      return call(args.map((argument) => (typeof argument === 'function' ? opening(argument as never) : argument)));
    });
  }

  /** The same for a savepoint, which matters only if it is rolled back. */
  savepoint<T>(call: () => T): T {
    return this.transactions.run(call);
  }

  /** Says that a part of the caller's transaction was rolled back. */
  fail(): void {
    this.transactions.fail();
  }

  /**
   * Opens a session for the code that awaits the call. It returns the call's very promise, since the caller must await
   * the one that each app follows.
   */
  open<T>(call: () => Promise<T>, onOpen: (session: Session, opened: T) => void, style: Style = 'calls'): Promise<T> {
    const session = new Session(this.transactions, style);
    let opening: Promise<T>;
    try {
      opening = session.start(call);
    } catch (error) {
      void session.close(false);
      throw error;
    }
    session.cover(opening);
    const endWait = this.expectBegin();
    opening.then(
      (opened) => {
        endWait();
        session.opened();
        if (!this.isClosed) this.attempt('a database library', () => onOpen(session, opened));
      },
      () => (endWait(), session.close(false)),
    );
    return opening;
  }

  /** The session behind a library's object, even if its opening was not seen. */
  sessionOf(handle: object): Session {
    if (!this.sessions.has(handle)) this.sessions.set(handle, new Session(this.transactions, 'calls'));
    return this.sessions.get(handle)!;
  }

  /** The session that an argument is, or holds as a manager, a repository or `{ transaction }` does. */
  sessionAmong(args: readonly unknown[]): Session | undefined {
    const handles = args.filter(isObject).flatMap((argument) => [argument, ...fieldsOf(argument)]);
    return handles.map((handle) => this.sessions.get(handle)).find((session) => session?.open);
  }

  close(): void {
    this.isClosed = true;
    for (const undo of [...this.undos].reverse()) undo();
    this.undos.clear();
  }

  private interceptOnce(target: object, name: string, interceptor: Interceptor): (() => void) | undefined {
    const names = this.intercepted.get(target) ?? new Set();
    if (names.has(name)) return undefined;
    const undo = intercept(target, name, interceptor);
    this.intercepted.set(target, names.add(name));
    return undo;
  }
}

/** Makes a commit or a rollback, and then `end`, however it went. One that throws has failed the transaction. */
export async function ending<T>(session: Session, call: () => Promise<T>, end: () => unknown): Promise<T> {
  try {
    return await call();
  } catch (error) {
    session.fail();
    throw error;
  } finally {
    await end();
  }
}
