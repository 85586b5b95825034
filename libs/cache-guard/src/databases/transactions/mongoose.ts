import type { Interceptor } from '../../support/intercept.js';
import { ending, type Watcher } from '../watcher.js';

interface Mongoose {
  readonly Connection: { readonly prototype: object };
  readonly mongo: { readonly ClientSession: { readonly prototype: object } };
}

/** The transactions of MongoDB's sessions, which `connection.transaction` uses too. */
export function watchMongoose(connection: object, watcher: Watcher): void {
  const { Connection, mongo } = (connection as { base: Mongoose }).base;
  const { sessions } = watcher;
  /** How many attempts each session's `withTransaction` has started. */
  const attempts = new WeakMap<object, number>();
  const onSession = (name: string, interceptor: Interceptor): void =>
    watcher.intercept(mongo.ClientSession.prototype, name, interceptor);

  // `startTransaction` is synchronous, so the code that is followed is that which awaited the session.
  watcher.intercept(Connection.prototype, 'startSession', (start) =>
    watcher.open<object>(start, (session, handle) => sessions.set(handle, session)),
  );
  onSession('withTransaction', (call, args, handle) => {
    attempts.set(handle, 0);
    return watcher.transaction((given) => call(given).finally(() => attempts.delete(handle)), args);
  });
  onSession('startTransaction', (start, _args, handle) => {
    start();
    const earlier = attempts.get(handle);
    if (earlier === undefined) return watcher.sessionOf(handle).begin();
    attempts.set(handle, earlier + 1);
    if (earlier > 0) watcher.fail();
  });
  onSession('commitTransaction', (commit, _args, handle) => {
    const session = sessions.get(handle);
    if (!session) return commit();
    // A commit whose outcome is unknown may be tried again, so the transaction stays open after an error.
    return commit().then(
      () => session.end(true),
      (error: unknown) => session.detach().then(() => Promise.reject(error)),
    );
  });
  onSession('abortTransaction', (abort, _args, handle) => {
    if (attempts.has(handle)) watcher.fail();
    const session = sessions.get(handle);
    return session ? ending(session, abort, () => session.end(false)) : abort();
  });
  onSession('endSession', (end, _args, handle) => {
    const session = sessions.get(handle);
    return session ? ending(session, end, () => session.close(false)) : end();
  });
  // The driver asks this for each operation.
  onSession('inTransaction', (ask, _args, handle) => {
    sessions.get(handle)?.use();
    return ask();
  });
}
