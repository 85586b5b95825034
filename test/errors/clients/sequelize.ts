import { DataTypes, Sequelize } from 'sequelize';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM } from './items.js';

/** Sequelize on PostgreSQL. */
export async function connectSequelize(url: string): Promise<SqlClient> {
  const sequelize = new Sequelize(url, { logging: false });
  const name = { type: DataTypes.STRING, validate: { notEmpty: true } };
  const columns = { id: { type: DataTypes.INTEGER, primaryKey: true }, token: DataTypes.UUID, name };
  const items = sequelize.define('item', columns, { timestamps: false });
  return {
    find: (id) => items.findByPk(id, { raw: true }),
    missing: { rejectOnEmpty: (id) => items.findByPk(id, { rejectOnEmpty: true }) },
    mistakes: {
      NaN: () => items.findByPk(NaN),
      'object for id': () => items.findByPk({} as never),
      'no id': () => items.findOne({ where: { id: undefined } }),
      uuid: () => items.findOne({ where: { token: 'x' } }),
      'out of range': () => items.create({ ...ITEM, id: HUGE }),
      validation: () => items.create({ ...ITEM, name: '' }),
      duplicate: () => items.create(ITEM),
    },
    query: (sql) => sequelize.query(sql),
    close: () => sequelize.close(),
  };
}
