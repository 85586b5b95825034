import type { Session } from '../core/transactions/session.js';
import { ownValue } from '../support/objects.js';
import { ending, noting, type DatabaseHooks, type DatabaseLibrary } from './hooks.js';
import { holds } from './discovery.js';

interface Knex {
  readonly context: object;
  /** It has no driver if it only builds queries. */
  readonly client: { readonly dialect?: string; readonly driver?: unknown };
}

/** The `trx` that queries are made on. */
interface Transactor {
  readonly context: object;
  readonly client: object;
  readonly executionPromise: Promise<unknown>;
}

type Callback = (transactor: Transactor) => unknown;

/** Knex: the function that builds queries. Its rows are plain. */
export const knex: DatabaseLibrary<Knex> = {
  name: 'Knex',
  clientOf: (candidate) =>
    holds(ownValue(candidate, 'context'), 'client', 'queryBuilder', 'transaction') ? (candidate as Knex) : undefined,
  hidesPostgres: ({ client: { dialect, driver } }, isSeen) =>
    dialect === 'postgresql' && driver && !isSeen(driver) ? 'Use the client "pg"' : undefined,
  // Transactions and `withUserParams` have clients of their own.
  otherSqlOf: ({ client }) => (client.dialect === 'postgresql' ? undefined : [Object.getPrototypeOf(client), 'runner']),
  watch: watchKnex,
};

/** Knex's transactions, with a callback and without. `transactionProvider` makes the latter. */
function watchKnex(knex: Knex, hooks: DatabaseHooks): void {
  hooks.intercept(knex.context, 'transaction', (call, [callback, ...rest]) => {
    if (typeof callback !== 'function') {
      return hooks.open<Transactor>(call, (session, transactor) => begin(transactor, session, hooks));
    }
    let transaction!: PromiseLike<unknown>;
    const ended = hooks.transaction(
      (args) => new Promise((resolve, reject) => (transaction = call(args)).then(resolve, reject)),
      [watching(callback, undefined, hooks), ...rest],
    );
    // Knex returns an event emitter that can be awaited. The caller may listen on it, so no promise can take its place.
    for (const name of ['then', 'catch', 'finally'] as const) {
      hooks.interceptBriefly(transaction, name, (_settle, handlers) => Reflect.apply(ended[name], ended, handlers));
    }
    return transaction;
  });
}

function begin(transactor: Transactor, session: Session, hooks: DatabaseHooks): void {
  hooks.begin(session, transactor);
  // A `commit` that fails resolves all the same, so the outcome is taken from here.
  const outcome = (): Promise<unknown> => transactor.executionPromise;
  const ended = ending(session, outcome, () => session.close(true)).catch(() => undefined);
  hooks.interceptBriefly(transactor, 'commit', (commit) => commit().finally(() => ended));
  watchTransactor(transactor, session, hooks, ended);
}

/** A rollback need not reject, and a savepoint has a transactor of its own. */
function watchTransactor(
  transactor: Transactor,
  session: Session | undefined,
  hooks: DatabaseHooks,
  ended?: Promise<unknown>,
): void {
  hooks.interceptBriefly(transactor, 'rollback', (rollback) => {
    (session ?? hooks.transactions).fail();
    return rollback().finally(() => ended);
  });
  hooks.interceptBriefly(transactor.context, 'transaction', (call, [callback, ...rest]) =>
    typeof callback === 'function'
      ? call([watching(callback, session, hooks), ...rest])
      : call().then(watching((savepoint) => savepoint, session, hooks)),
  );
  const onQuery = noting(() => session?.use());
  if (session) hooks.interceptBriefly(transactor.client, 'query', onQuery);
}

function watching(callback: Callback, session: Session | undefined, hooks: DatabaseHooks): Callback {
  return (transactor) => {
    watchTransactor(transactor, session, hooks);
    return callback(transactor);
  };
}
