import { DataTypes, Sequelize } from 'sequelize';
import { POOL_SIZE, type Stack } from './stack.js';

export async function connectSequelize(url: string): Promise<Stack> {
  const sequelize = new Sequelize(url, { logging: false, pool: { max: POOL_SIZE }, define: { timestamps: false } });
  const Author = sequelize.define<any>('author', { name: DataTypes.TEXT });
  const Book = sequelize.define<any>('book', { title: DataTypes.TEXT });
  Author.hasMany(Book, { foreignKey: 'author_id' });
  return {
    client: sequelize,
    reads: {
      include: (id) => Author.findByPk(id, { include: Book }),
      separate: (id) => Author.findByPk(id, { include: { model: Book, separate: true } }),
      'a page of a join': async (id) =>
        (await Author.findAll({ include: Book, order: ['id'], offset: id - 1, limit: 1 }))[0],
    },
    rename: (id, name, transaction) => Author.update({ name }, { where: { id }, transaction }),
    transaction: (work) => sequelize.transaction(async (transaction) => work(transaction)),
    close: () => sequelize.close(),
  };
}
