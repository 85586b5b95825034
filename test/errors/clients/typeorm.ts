import { DataSource, EntitySchema } from 'typeorm';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM, type Item } from './items.js';

const schema = new EntitySchema<Item>({
  name: 'Item',
  tableName: 'items',
  columns: { id: { type: Number, primary: true }, token: { type: 'uuid' }, name: { type: String } },
});

/** TypeORM on PostgreSQL. */
export async function connectTypeOrm(url: string): Promise<SqlClient> {
  const source = await new DataSource({
    type: 'postgres',
    url,
    entities: [schema],
    installExtensions: false,
  }).initialize();
  const items = source.getRepository(schema);
  return {
    find: (id) => items.findOneByOrFail({ id: Number(id) }),
    missing: {
      findOneByOrFail: (id) => items.findOneByOrFail({ id }),
      getOneOrFail: (id) => items.createQueryBuilder().where({ id }).getOneOrFail(),
    },
    mistakes: {
      'out of range': () => items.findOneBy({ id: HUGE }),
      uuid: () => items.findOneBy({ token: 'x' }),
      'no id': () => items.findOneBy({ id: undefined }),
      page: () => items.createQueryBuilder().skip(NaN).getMany(),
      duplicate: () => items.insert({ ...ITEM }),
    },
    failures: { 'unknown entity': () => source.getRepository('Nothing').find() },
    query: (sql) => source.query(sql),
    close: () => source.destroy(),
  };
}
