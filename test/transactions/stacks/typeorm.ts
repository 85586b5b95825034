import { DataSource, type EntityManager } from 'typeorm';
import transactional from 'typeorm-transactional';
import { byHand, POOL_SIZE, type Handle, type Stack } from '../stack.js';

export const dataSource = (url: string, options: object = {}) =>
  new DataSource({ type: 'postgres', url, poolSize: POOL_SIZE, installExtensions: false, ...options }).initialize();

const handleOf = (manager: EntityManager): Handle => ({
  query: (sql) => manager.query(sql),
  savepoint: (work) => manager.transaction((inner) => work(handleOf(inner))),
});

export async function connectTypeOrm(url: string): Promise<Stack> {
  const source = await dataSource(url);
  const begin: Stack['begin'] = async (work) => {
    const runner = source.createQueryRunner();
    await runner.connect();
    await runner.startTransaction();
    return work({
      ...handleOf(runner.manager),
      native: runner.manager,
      commit: () => runner.commitTransaction().finally(() => runner.release()),
      rollback: () => runner.rollbackTransaction().finally(() => runner.release()),
    });
  };
  return {
    client: source,
    query: (sql) => source.query(sql),
    styles: {
      DataSource: (work) => source.transaction((manager) => work(handleOf(manager))),
      EntityManager: (work) => source.createEntityManager().transaction('READ COMMITTED', (m) => work(handleOf(m))),
      QueryRunner: byHand(begin),
    },
    begin,
    close: () => source.destroy(),
  };
}

export async function connectTypeOrmTransactional(url: string): Promise<Stack> {
  const { addTransactionalDataSource, initializeTransactionalContext, runInTransaction } = transactional;
  initializeTransactionalContext({ storageDriver: transactional.StorageDriver.ASYNC_LOCAL_STORAGE });
  const source: DataSource = addTransactionalDataSource(await dataSource(url));
  const propagation = transactional.Propagation.REQUIRES_NEW;
  return {
    client: source,
    query: (sql) => source.query(sql),
    styles: { runInTransaction: (work) => runInTransaction(() => work(handleOf(source.manager)), { propagation }) },
    close: () => source.destroy(),
  };
}
