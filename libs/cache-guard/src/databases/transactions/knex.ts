import type { Session } from '../../core/transactions/session.js';
import { ending, type Watcher } from '../watcher.js';

/** The `trx` that queries are made on. */
interface Transactor {
  readonly context: object;
  readonly client: object;
  readonly executionPromise: Promise<unknown>;
}

/** What `transaction(callback)` returns: an event emitter that can be awaited. */
type Transaction = PromiseLike<unknown>;

type Callback = (transactor: Transactor) => unknown;

/** Knex's transactions, with a callback and without. `transactionProvider` makes the latter. */
export function watchKnex(knex: object, watcher: Watcher): void {
  watcher.intercept((knex as { context: object }).context, 'transaction', (call, [callback, ...rest]) => {
    if (typeof callback !== 'function') {
      return watcher.open<Transactor>(call, (session, transactor) => begin(transactor, session, watcher));
    }
    let transaction!: Transaction;
    const ended = watcher.transaction(
      (args) => new Promise((resolve, reject) => (transaction = call(args)).then(resolve, reject)),
      [watching(callback, undefined, watcher), ...rest],
    );
    // The caller may listen on it, so a promise cannot take its place.
    for (const name of ['then', 'catch', 'finally'] as const) {
      watcher.interceptBriefly(transaction, name, (_settle, handlers) => Reflect.apply(ended[name], ended, handlers));
    }
    return transaction;
  });
}

function begin(transactor: Transactor, session: Session, watcher: Watcher): void {
  watcher.sessions.set(transactor, session);
  session.begin();
  // A `commit` that fails resolves all the same, so the outcome is taken from here.
  const outcome = (): Promise<unknown> => transactor.executionPromise;
  const ended = ending(session, outcome, () => session.close(true)).catch(() => undefined);
  watcher.interceptBriefly(transactor, 'commit', (commit) => commit().finally(() => ended));
  watchTransactor(transactor, session, watcher, ended);
}

/** A rollback need not reject, and a savepoint has a transactor of its own. */
function watchTransactor(
  transactor: Transactor,
  session: Session | undefined,
  watcher: Watcher,
  ended?: Promise<unknown>,
): void {
  watcher.interceptBriefly(transactor, 'rollback', (rollback) => {
    (session ?? watcher).fail();
    return rollback().finally(() => ended);
  });
  watcher.interceptBriefly(transactor.context, 'transaction', (call, [callback, ...rest]) =>
    typeof callback === 'function'
      ? call([watching(callback, session, watcher), ...rest])
      : call().then(watching((savepoint) => savepoint, session, watcher)),
  );
  if (!session) return;
  watcher.interceptBriefly(transactor.client, 'query', (query) => {
    session.use();
    return query();
  });
}

function watching(callback: Callback, session: Session | undefined, watcher: Watcher): Callback {
  return (transactor) => {
    watchTransactor(transactor, session, watcher);
    return callback(transactor);
  };
}
