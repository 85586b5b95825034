import type { Tracking } from '../core/scope/tracking.js';
import type { ParentLoad } from '../core/model/parent-load.js';
import type { DatabaseConnection } from '../core/transactions/database-connection.js';
import { Session, type Style } from '../core/transactions/session.js';
import type { Transactions } from '../core/transactions/transactions.js';
import { messageOf } from '../support/errors.js';
import { intercept, type Interceptor } from '../support/intercept.js';
import type { Log } from '../support/log.js';
import type { MappedClass } from '../values/classes/adapters.js';
import type { PlainEntity } from '../values/classes/classes.js';
import { fieldsOf, isObjectLike } from './discovery.js';

/** All that the cache knows of one database library, without importing it. */
export interface DatabaseLibrary<Client extends object = object> {
  readonly name: string;
  /**
   * The client that an object is, or stands for; `undefined` if it is nothing of this library. It is asked about
   * every provider, so until it is sure it reads only with `ownValue`, which runs no getter.
   */
  clientOf(candidate: object): Client | undefined;
  /** The classes that the client's results are made of, as far as it knows them now. */
  classesOf?(client: Client): MappedClass[];
  /** The entities that it maps to plain objects. */
  plainEntitiesOf?(client: Client): PlainEntity[];
  /** Whether it sends reads to replicas. `provided` is the object that stands for it. */
  hasReplicas?(client: Client, provided: object): boolean;
  /** If it reaches PostgreSQL past the drivers' adapters: what to change. `isSeen` takes a pool, or the exports of `pg`. */
  hidesPostgres?(client: Client, isSeen: (driver: unknown) => boolean): string | undefined;
  /** If it is the client of another SQL database: a method that each of its queries calls. */
  otherSqlOf?(client: Client): [target: object, method: string] | undefined;
  /** Has the client tell the hooks of its transactions. */
  watch(client: Client, hooks: DatabaseHooks): void;
}

/** A statement that PostgreSQL has answered or refused. */
export interface Answer {
  readonly connection: DatabaseConnection;
  /** The driver's own object for the connection, if it shows one. */
  readonly client?: object;
  /** Empty if the driver does not show it. */
  readonly text: string;
  readonly values: readonly unknown[] | undefined;
  /** The columns and all the rows of its result. Without them, nothing is known of what it found. */
  result(): { fields: readonly { name: string; tableID: number }[]; rows: readonly unknown[] } | undefined;
  /** Sends a `SELECT` to the same database, and gives its one row. Absent after an error, and for a stream of `pg`. */
  readonly ask: ((select: string) => Promise<unknown[]>) | undefined;
  /** The connection or the pool that `ask` goes through. */
  readonly route: object;
}

/**
 * Is told of each answer, in the async context of its sender. Where it returns a promise, the sender is not given the
 * result until then. That includes `held`, which is what the connection waits for. It neither throws nor rejects.
 */
export type AnswerListener = (answer: Answer, held: Promise<void> | undefined) => Promise<void> | undefined;

/** Wraps the methods of database libraries and drivers for one app, and tells its cache what happens in them. */
export class DatabaseHooks {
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
    readonly transactions: Transactions,
    readonly tracking: Tracking,
    readonly log: Log,
  ) {}

  /** The load whose loader is calling. */
  get load(): ParentLoad | undefined {
    return this.transactions.scope.parent();
  }

  /** Whether a `BEGIN` that is sent now may be that of a known transaction. */
  get mayBegin(): boolean {
    return this.transactions.isAnyOpen || this.openings > 0;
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

  listen(listener: AnswerListener): void {
    this.listener = listener;
  }

  /** Says that the caller reads something that tracking cannot follow. `reason` is a clause about its load. */
  untracked(reason: string): void {
    this.tracking.reader()?.addRows({ tags: [], untracked: reason });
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

  /** Says that a session's transaction has begun, and which of the library's objects stand for it. */
  begin(session: Session, ...handles: object[]): void {
    for (const handle of handles) this.sessions.set(handle, session);
    session.begin();
  }

  /** The session that an argument is, or holds as a manager, a repository or `{ transaction }` does. */
  sessionAmong(args: readonly unknown[]): Session | undefined {
    const handles = args.filter(isObjectLike).flatMap((argument) => [argument, ...fieldsOf(argument)]);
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

/** An interceptor that only takes note of a call. */
export function noting(note: (args: Parameters<Interceptor>[1]) => unknown): Interceptor {
  return (proceed, args) => {
    note(args);
    return proceed();
  };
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
