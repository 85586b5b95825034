import type { Cache } from '../core/cache.js';
import type { DatabaseConnection } from '../core/transactions/database-connection.js';
import { controlOf } from '../core/transactions/statements.js';
import type { Answer, AnswerListener } from '../databases/statement-listener.js';
import { isOwnClient } from './connection.js';
import type { Tracker } from './track/tracker.js';
import type { Watcher } from './watcher.js';
import { Writes } from './writes.js';

/** Follows the app's own statements: what its loads read, if there is a `tracker`, and when it has committed a write. */
export function followStatements(cache: Cache, watcher: Watcher, tracker: Tracker | undefined): AnswerListener {
  const writes = new Writes(watcher.connection);
  watcher.schemaChanged.subscribe(() => void writes.learn());
  const uncommitted = new WeakSet<DatabaseConnection>();

  function hasCommitted({ connection, text }: Answer): boolean {
    // A loader's functions are taken not to write, or each of its loads could make others wait.
    if (cache.scope.parent() ? writes.isWrite(text) : writes.mayWrite(text)) uncommitted.add(connection);
    if (!uncommitted.has(connection)) return false;
    return (!connection.isInTransaction || controlOf(text) === 'commit') && uncommitted.delete(connection);
  }

  return (answer, held) => {
    if (isOwnClient(answer.client)) return held;
    const reading = tracker?.read(answer);
    // A stream has no result that could be held back.
    const writing = hasCommitted(answer) ? cache.ownWrites.committed(answer.ask !== undefined) : undefined;
    if (!held && !reading && !writing) return void cache.tracking.handOver();
    return Promise.all([held, reading, writing]).then(() => cache.tracking.handOver());
  };
}
