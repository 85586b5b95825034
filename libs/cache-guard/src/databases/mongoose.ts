import { Session } from '../core/transactions/session.js';
import type { Interceptor } from '../support/intercept.js';
import { ownValue, type Class } from '../support/objects.js';
import { ending, type DatabaseHooks, type DatabaseLibrary } from './hooks.js';
import { findHolder, holds } from './discovery.js';

interface MongooseConnection {
  getClient?(): { readonly readPreference?: { readonly mode: string } } | undefined;
  readonly models: Record<string, Class>;
  readonly base: { readonly Connection: Class<object>; readonly mongo: Record<string, Class<object>> };
}

const BSON = [
  'ObjectId',
  'Decimal128',
  'Binary',
  'UUID',
  'Long',
  'Double',
  'Int32',
  'Timestamp',
  'BSONRegExp',
  'DBRef',
];

/** Mongoose: a connection, with its models and the BSON classes. A model, or Mongoose itself, stands for its own. */
export const mongoose: DatabaseLibrary<MongooseConnection> = {
  name: 'Mongoose',
  clientOf(candidate) {
    const isMongoose = holds(candidate, 'connections', 'models', 'Schema');
    const held = isMongoose ? (ownValue(candidate, 'connections') as unknown[])[0] : ownValue(candidate, 'db');
    return findHolder([candidate, held], 'base', 'collections', 'models');
  },
  classesOf: ({ models, base }) =>
    [...Object.values(models), ...BSON.flatMap((name) => base.mongo[name] ?? [])].map((type) => ({ type })),
  hasReplicas: (connection) => (connection.getClient?.()?.readPreference?.mode ?? 'primary') !== 'primary',
  watch: watchMongoose,
};

/** The transactions of MongoDB's sessions, which `connection.transaction` uses too. */
function watchMongoose({ base: { Connection, mongo } }: MongooseConnection, hooks: DatabaseHooks): void {
  const { sessions } = hooks;
  /** How many attempts each session's `withTransaction` has started. */
  const attempts = new WeakMap<object, number>();
  const onSession = (name: string, interceptor: Interceptor): void =>
    hooks.intercept(mongo.ClientSession!.prototype, name, interceptor);

  // `startTransaction` is synchronous, so the code that is followed is that which awaited the session.
  hooks.intercept(Connection.prototype, 'startSession', (start) =>
    hooks.open<object>(start, (session, handle) => sessions.set(handle, session)),
  );
  onSession('withTransaction', (call, args, handle) => {
    attempts.set(handle, 0);
    return hooks.transaction((given) => call(given).finally(() => attempts.delete(handle)), args);
  });
  onSession('startTransaction', (start, _args, handle) => {
    start();
    const earlier = attempts.get(handle);
    // A session from MongoDB's own client has not been seen yet.
    if (earlier === undefined)
      return hooks.begin(sessions.get(handle) ?? new Session(hooks.transactions, 'calls'), handle);
    attempts.set(handle, earlier + 1);
    if (earlier > 0) hooks.transactions.fail();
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
    if (attempts.has(handle)) hooks.transactions.fail();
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
