import type { Session } from '../../core/transactions/session.js';
import { ending, type Watcher } from '../watcher.js';

interface QueryRunner {
  readonly manager: object;
  readonly isTransactionActive: boolean;
  readonly isReleased: boolean;
}

/** How many calls of `EntityManager.transaction` are on the stack. It starts its transaction before it returns. */
let callbacks = 0;

/** Every TypeORM transaction, be it a callback's or that of a `save`, is started on a query runner and awaited. */
export function watchTypeOrm(dataSource: object, watcher: Watcher): void {
  watcher.intercept(Object.getPrototypeOf((dataSource as { manager: object }).manager), 'transaction', (call) => {
    callbacks++;
    try {
      return call();
    } finally {
      callbacks--;
    }
  });
  watcher.intercept(dataSource, 'createQueryRunner', (create) => {
    const runner: QueryRunner = create();
    watcher.interceptBriefly(runner, 'startTransaction', (start) => {
      if (runner.isTransactionActive) return start();
      return watcher.open(start, (session) => begin(runner, session, watcher), callbacks > 0 ? 'callback' : 'calls');
    });
    return runner;
  });
}

function begin(runner: QueryRunner, opened: Session, watcher: Watcher): void {
  const { sessions } = watcher;
  sessions.set(runner, opened).set(runner.manager, opened);
  opened.begin();
  watcher.interceptBriefly(runner, 'query', (query) => {
    sessions.get(runner)?.use();
    return query();
  });
  for (const name of ['commitTransaction', 'rollbackTransaction', 'release']) {
    watcher.interceptBriefly(runner, name, (call) => {
      const session = sessions.get(runner);
      if (!session) return call();
      if (name === 'rollbackTransaction') session.fail();
      return ending(session, call, () => {
        // It goes on after a savepoint's end, and after the release of the one runner that SQLite has.
        if (runner.isTransactionActive && !runner.isReleased) return undefined;
        if (sessions.get(runner) === session) sessions.delete(runner);
        return session.close(name === 'commitTransaction');
      });
    });
  }
}
