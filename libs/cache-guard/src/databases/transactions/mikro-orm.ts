import { ending, type Watcher } from '../watcher.js';

interface EntityManager {
  readonly config: { get(name: 'replicas'): readonly unknown[] | undefined };
  getConnection(type: 'write'): object;
  getContext(validate: false): EntityManager;
  getTransactionContext(): object | undefined;
}

/** MikroORM's transactions. `transactional`, its decorator and a `flush` all go through the connection. */
export function watchMikroOrm(client: object, watcher: Watcher): void {
  const global = client as EntityManager;
  const connection = global.getConnection('write');
  const { sessions } = watcher;
  if (global.config.get('replicas')?.length) watcher.expectReplicas('MikroORM');

  watcher.intercept(connection, 'transactional', (call, args) =>
    args[1]?.ctx ? watcher.savepoint(call) : watcher.transaction(call, args),
  );
  watcher.intercept(Object.getPrototypeOf(global), 'begin', (begin, _args, self: EntityManager) => {
    const em = self.getContext(false);
    return watcher.open(begin, (session) => {
      // With `disableTransactions`, nothing has begun.
      const context = em.getTransactionContext();
      if (!context) return void session.close(false);
      sessions.set(context, session);
      session.begin();
      session.claim(() => global.getContext(false) === em);
    });
  });
  for (const name of ['commit', 'rollback']) {
    watcher.intercept(connection, name, (call, [context]) => {
      const session = sessions.get(context);
      return session ? ending(session, call, () => session.close(name === 'commit')) : call();
    });
  }
  watcher.intercept(connection, 'execute', (execute, [, , , context]) => {
    sessions.get(context)?.use();
    return execute();
  });
}
