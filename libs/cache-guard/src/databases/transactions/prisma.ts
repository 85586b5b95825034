import type { Watcher } from '../watcher.js';

/** These never begin a transaction. Several calls of `findUnique` may be sent in one. */
const READS = /^(findMany|findFirst.*|count|aggregate|groupBy|queryRaw)$/;

/** Clients that `$extends` made, and those of transactions, inherit `$transaction` from the original one. */
export function watchPrisma(client: object, watcher: Watcher): void {
  const { _originalClient: original } = client as { _originalClient: object };
  watcher.intercept(original, '$transaction', (call, args, self) =>
    // The client of a transaction has no `$connect`.
    self.$connect ? watcher.transaction(call, args) : watcher.savepoint(call),
  );
  // A nested write begins a transaction of its own, in which no code of the app runs.
  watcher.intercept(original, '_request', (request, [{ action }]) =>
    READS.test(action) ? request() : request().finally(watcher.expectBegin()),
  );
}
