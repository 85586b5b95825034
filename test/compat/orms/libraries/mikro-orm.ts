import { EntitySchema, MikroORM, RequestContext, wrap, type EntityManager } from '@mikro-orm/postgresql';
import { DATABASE_URL, type Library } from '../library.js';

class Product {
  id!: number;
  name!: string;
  price!: number;
  weight!: string;
  added!: Date;
}

const schema = new EntitySchema({
  class: Product,
  tableName: 'products',
  properties: {
    id: { type: 'number', primary: true },
    name: { type: 'string' },
    price: { type: 'number' },
    weight: { type: 'decimal' },
    added: { type: 'Date' },
  },
  filters: { budget: { name: 'budget', cond: ({ most }) => ({ price: { $lte: most } }), default: true } },
});

/** MikroORM, with an entity manager for each request. Headers set its filter and its schema. */
export async function connect(): Promise<Library<EntityManager>> {
  const orm = await MikroORM.init({ clientUrl: DATABASE_URL, entities: [schema] });
  const { em } = orm;
  return {
    client: orm,
    watchedAs: 'MikroORM',
    find: (id, tx = em) => tx.findOne(Product, id),
    setPrice: (id, price, tx) => tx.nativeUpdate(Product, id, { price }),
    transaction: (work) => em.transactional(work),
    save: (entity, changes) => (Object.assign(entity, changes), em.flush()),
    plain: (entity: Product) => wrap(entity).toObject(),
    within: (work, headers) =>
      RequestContext.create(em, () => {
        em.setFilterParams('budget', { most: Number(headers['x-budget'] ?? 1000) });
        em.schema = headers['x-schema'];
        return work();
      }),
    close: () => orm.close(),
  };
}
