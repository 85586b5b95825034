import type { Watcher } from '../watcher.js';

/** Clients that `$extends` made, and those of transactions, inherit `$transaction` from the original one. */
export function watchPrisma(client: object, watcher: Watcher): void {
  const { _originalClient: original } = client as { _originalClient: object };
  watcher.intercept(original, '$transaction', (call, args, self) =>
    // The client of a transaction has no `$connect`.
    self.$connect ? watcher.transaction(call, args) : watcher.savepoint(call),
  );
}
