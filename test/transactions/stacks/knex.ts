import createKnex from 'knex';
import { byHand, POOL_SIZE, type Handle, type Stack } from '../stack.js';

const handleOf = (knex: any): Handle => ({
  query: async (sql) => (await knex.raw(sql)).rows,
  savepoint: (work) => knex.transaction((inner: any) => work(handleOf(inner))),
});

const beginWith =
  (start: () => Promise<any>): NonNullable<Stack['begin']> =>
  async (work) => {
    const trx = await start();
    return work({
      ...handleOf(trx),
      native: trx,
      savepoint: byHand(beginWith(() => trx.transaction())),
      commit: () => trx.commit().then(() => trx.executionPromise),
      rollback: () => trx.rollback(),
    });
  };

export async function connectKnex(url: string): Promise<Stack> {
  const knex = createKnex({ client: 'pg', connection: url, pool: { min: 0, max: POOL_SIZE } });
  const begin = beginWith(() => knex.transaction());
  return {
    client: knex,
    query: handleOf(knex).query,
    styles: {
      callback: async (work) => knex.transaction((trx) => work(handleOf(trx))),
      awaited: byHand(begin),
      provider: byHand(beginWith(() => knex.transactionProvider()())),
    },
    begin,
    close: () => knex.destroy(),
  };
}
