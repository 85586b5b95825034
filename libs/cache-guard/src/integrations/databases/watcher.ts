import type { ParentLoad } from '../../core/model/parent-load.js';
import type { Session } from '../../core/transactions/session.js';
import type { Transactions } from '../../core/transactions/transactions.js';
import { intercept, type Interceptor } from '../../support/intercept.js';
import { fieldsOf, isObject } from './marks.js';

/** How the rows of the table hook into their libraries, and tell one app's cache what happens there. */
export class Watcher {
  /** The session behind each of the libraries' own transaction objects. */
  readonly sessions = new WeakMap<object, Session>();
  private readonly intercepted = new WeakMap<object, Set<string>>();
  private readonly undos: (() => void)[] = [];
  private isClosed = false;

  constructor(private readonly transactions: Transactions) {}

  /** The load whose loader is calling. */
  get load(): ParentLoad | undefined {
    return this.transactions.scope.parent();
  }

  /** Wraps a method of a client or of its class, until the app closes. */
  intercept(target: object, name: string, interceptor: Interceptor): void {
    const undo = this.interceptOnce(target, name, interceptor);
    if (undo) this.undos.push(undo);
  }

  /** The same for an object that is soon dropped, and so must not be kept for the undo. */
  interceptBriefly(target: object, name: string, interceptor: Interceptor): void {
    this.interceptOnce(target, name, (proceed, ...call) => (this.isClosed ? proceed() : interceptor(proceed, ...call)));
  }

  /** Runs a call that begins a transaction, runs a callback and ends the transaction. */
  transaction<T>(call: () => T): T {
    return this.transactions.run(call, true);
  }

  /** The same for a savepoint, which matters only if it is rolled back. */
  savepoint<T>(call: () => T): T {
    return this.transactions.run(call, false);
  }

  /** Says that a part of the caller's transaction was rolled back. */
  fail(): void {
    this.transactions.fail();
  }

  /**
   * Opens a session for the code that awaits `opening`. It returns that very promise, since the caller must await the
   * one that each app follows.
   */
  open<T>(opening: Promise<T>, onOpen: (session: Session, opened: T) => void): Promise<T> {
    const session = this.transactions.session(opening);
    opening.then(
      (opened) => (this.isClosed ? undefined : onOpen(session, opened)),
      () => session.close(false),
    );
    return opening;
  }

  /** The session behind a library's object, even if its opening was not seen. */
  sessionOf(handle: object): Session {
    if (!this.sessions.has(handle)) this.sessions.set(handle, this.transactions.session());
    return this.sessions.get(handle)!;
  }

  /** The session that an argument is, or holds as a manager, a repository or `{ transaction }` does. */
  sessionAmong(args: readonly unknown[]): Session | undefined {
    const handles = args.filter(isObject).flatMap((argument) => [argument, ...fieldsOf(argument)]);
    return handles.map((handle) => this.sessions.get(handle)).find((session) => session?.open);
  }

  close(): void {
    this.isClosed = true;
    for (const undo of this.undos.splice(0).reverse()) undo();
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
