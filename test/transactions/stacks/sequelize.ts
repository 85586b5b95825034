import { Sequelize, type Transaction } from 'sequelize';
import { byHand, POOL_SIZE, type Handle, type Stack } from '../stack.js';

export async function connectSequelize(url: string): Promise<Stack> {
  const sequelize = new Sequelize(url, { logging: false, pool: { max: POOL_SIZE } });
  const queryIn = (transaction?: Transaction) => async (sql: string) =>
    (await sequelize.query(sql, { transaction }))[0];
  const managed = (transaction: Transaction): Handle => ({
    query: queryIn(transaction),
    savepoint: (work) => sequelize.transaction({ transaction }, (inner) => work(managed(inner))),
  });
  const beginIn =
    (parent?: Transaction): NonNullable<Stack['begin']> =>
    async (work) => {
      const transaction = await sequelize.transaction({ transaction: parent });
      return work({
        query: queryIn(transaction),
        native: { transaction },
        savepoint: byHand(beginIn(transaction)),
        commit: () => transaction.commit(),
        rollback: () => transaction.rollback(),
      });
    };
  return {
    client: sequelize,
    query: queryIn(),
    styles: {
      managed: (work) => sequelize.transaction((transaction) => work(managed(transaction))),
      unmanaged: byHand(beginIn()),
    },
    begin: beginIn(),
    close: () => sequelize.close(),
  };
}
