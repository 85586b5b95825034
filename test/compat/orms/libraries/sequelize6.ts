import { DataTypes, Sequelize } from 'sequelize';
import { DATABASE_URL, type Library } from '../library.js';

/** Sequelize 6, with a model. */
export async function connect(): Promise<Library> {
  const sequelize = new Sequelize(DATABASE_URL, { logging: false });
  const { TEXT, INTEGER, DECIMAL, DATE } = DataTypes;
  const columns = { name: TEXT, price: INTEGER, weight: DECIMAL, added: DATE };
  const Product = sequelize.define<any>('product', columns, { timestamps: false });
  return {
    client: sequelize,
    watchedAs: 'Sequelize',
    find: (id, transaction) => Product.findByPk(id, { transaction }),
    setPrice: (id, price, transaction) => Product.update({ price }, { where: { id }, transaction }),
    transaction: (work) => sequelize.transaction(work),
    save: (entity, changes) => entity.update(changes),
    close: () => sequelize.close(),
  };
}
