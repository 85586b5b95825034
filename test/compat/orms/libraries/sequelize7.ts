import { DataTypes, Sequelize } from '@sequelize/core';
import { PostgresDialect } from '@sequelize/postgres';
import { DATABASE_URL, type Library } from '../library.js';

/** Sequelize 7, whose queries find their transaction in the async context. */
export async function connect(): Promise<Library> {
  const sequelize = new Sequelize({ dialect: PostgresDialect, url: DATABASE_URL });
  const { TEXT, INTEGER, DECIMAL, DATE } = DataTypes;
  const columns = { name: TEXT, price: INTEGER, weight: DECIMAL, added: DATE };
  const Product = sequelize.define<any>('product', columns, { timestamps: false });
  return {
    client: sequelize,
    watchedAs: 'Sequelize',
    find: (id) => Product.findByPk(id),
    setPrice: (id, price) => Product.update({ price }, { where: { id } }),
    transaction: (work) => sequelize.transaction(work),
    save: (entity, changes) => entity.update(changes),
    plain: (entity) => entity.get({ plain: true }),
    close: () => sequelize.close(),
  };
}
