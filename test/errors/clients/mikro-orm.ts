import { EntitySchema, MikroORM } from '@mikro-orm/postgresql';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM, type Item } from './items.js';

/** MikroORM on PostgreSQL. */
export async function connectMikroOrm(url: string): Promise<SqlClient> {
  const schema = new EntitySchema<Item>({
    name: 'Item',
    tableName: 'items',
    properties: { id: { type: 'number', primary: true }, token: { type: 'uuid' }, name: { type: 'string' } },
  });
  const { em } = await MikroORM.init({ clientUrl: url, entities: [schema], validate: true, allowGlobalContext: false });
  return {
    find: async (id) => ({ ...(await em.fork().findOneOrFail(schema, { id: id as never })) }),
    missing: { findOneOrFail: (id) => em.fork().findOneOrFail(schema, id) },
    mistakes: {
      NaN: () => em.fork().findOne(schema, { id: NaN }),
      uuid: () => em.fork().findOne(schema, { token: 'x' }),
      'out of range': () => em.fork().insert(schema, { ...ITEM, id: HUGE }),
      duplicate: () => em.fork().insert(schema, ITEM),
      'wrong type': async () => em.fork().assign(em.fork().create(schema, ITEM), { name: 1 as never }),
      'not exactly one': () => em.fork().findOneOrFail(schema, { name: 'none' }, { strict: true }),
    },
    failures: { 'global context': () => em.findOne(schema, 1) },
    query: (sql) => em.fork().execute(sql),
    close: () => em.getConnection().close(),
  };
}
