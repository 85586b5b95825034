import type { Watcher } from '../watcher.js';

type Callback = (transaction: object) => unknown;

/** Drizzle's transactions and their savepoints. */
export function watchDrizzle(database: object, watcher: Watcher): void {
  const withSavepoints = ([callback, ...rest]: unknown[]): unknown[] => {
    const watching: Callback = (transaction) => {
      watcher.interceptBriefly(transaction, 'transaction', (call, args) =>
        watcher.savepoint(() => call(withSavepoints(args))),
      );
      return (callback as Callback)(transaction);
    };
    return [watching, ...rest];
  };
  watcher.intercept(database, 'transaction', (call, args) => watcher.transaction(call, withSavepoints(args)));
}
