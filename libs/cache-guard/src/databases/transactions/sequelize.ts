import type { Interceptor } from '../../support/intercept.js';
import type { Session } from '../../core/transactions/session.js';
import { ending, type Watcher } from '../watcher.js';

interface Transaction {
  readonly parent?: Transaction;
}

/** Sequelize's managed and unmanaged transactions, and the savepoints of both. `unmanaged` is the method that begins the latter. */
export function watchSequelize(sequelize: object, watcher: Watcher, unmanaged: string): void {
  const sessionOf = (transaction: Transaction | null | undefined): Session | undefined =>
    transaction ? (watcher.sessions.get(transaction) ?? sessionOf(transaction.parent)) : undefined;

  const onBegin: Interceptor = (call, args) => {
    const isManaged = args.some((argument) => typeof argument === 'function');
    const parent: Transaction | undefined = args[0]?.transaction;
    if (isManaged) return parent ? watcher.savepoint(call) : watcher.transaction(call, args);
    if (!parent) return watcher.open<object>(call, (session, transaction) => begin(transaction, session, watcher));
    // A savepoint needs no commit, so only its rollback is watched.
    return call().then((savepoint: object) => {
      watcher.interceptBriefly(savepoint, 'rollback', (rollback) => {
        (sessionOf(parent) ?? watcher).fail();
        return rollback();
      });
      return savepoint;
    });
  };
  for (const name of ['transaction', unmanaged]) watcher.intercept(sequelize, name, onBegin);
  watcher.intercept(sequelize, 'query', (query, [, options]) => {
    sessionOf(options?.transaction)?.use();
    return query();
  });
}

function begin(transaction: object, session: Session, watcher: Watcher): void {
  watcher.sessions.set(transaction, session);
  session.begin();
  for (const name of ['commit', 'rollback']) {
    watcher.interceptBriefly(transaction, name, (call) =>
      ending(session, call, () => session.close(name === 'commit')),
    );
  }
}
