import type { Watcher } from '../watcher.js';

type Callback = (transaction: object) => unknown;

/** A Drizzle database hands its transactions to its session. */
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
  watcher.intercept((database as { session: object }).session, 'transaction', (call, args) =>
    watcher.transaction(() => call(withSavepoints(args))),
  );
}
