import type { Cache } from '../../core/cache.js';
import type { DatabaseConnection } from '../../core/transactions/database-connection.js';
import { controlOf, mayWrite } from '../../core/transactions/statements.js';
import type { Answer, AnswerListener } from '../databases/statement-listener.js';
import { isOwnClient } from './connection.js';
import type { Tracker } from './track/tracker.js';

const WRITING_WORD = /\b(insert|update|delete|merge|truncate|call|do|copy|create|alter|drop|refresh|execute)\b/i;

/** Follows the app's own statements: what its loads read, if there is a `tracker`, and when it has committed a write. */
export function followStatements(cache: Cache, tracker: Tracker | undefined): AnswerListener {
  const uncommitted = new WeakSet<DatabaseConnection>();

  function hasCommitted({ connection, text }: Answer): boolean {
    // Any unknown function may write. A loader's is taken not to, or each of its loads would make others wait.
    if (cache.scope.parent() ? WRITING_WORD.test(text) : mayWrite(text)) uncommitted.add(connection);
    return (!connection.isInTransaction || controlOf(text) === 'commit') && uncommitted.delete(connection);
  }

  return (answer) => {
    if (isOwnClient(answer.client)) return undefined;
    const reading = tracker?.read(answer);
    const writing = hasCommitted(answer) ? cache.ownWrites.committed() : undefined;
    return reading && writing ? reading.then(() => writing) : (reading ?? writing);
  };
}
