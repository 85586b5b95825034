import { DataTypes, Model, Sequelize } from 'sequelize';
import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import { settings } from './settings.js';

/** A row of `items`, in TypeORM. */
@Entity('items')
export class Item {
  @PrimaryColumn('integer') id!: number;
  @Column('text') name!: string;
  @Column('integer') sold!: number;
}

/** The same in Sequelize. */
export class ItemModel extends Model {
  declare id: number;
  declare name: string;
  declare sold: number;
}

/** Connects TypeORM to PostgreSQL. */
export function openTypeOrm(): Promise<DataSource> {
  return new DataSource({ type: 'postgres', url: settings.postgres, entities: [Item], poolSize: 3 }).initialize();
}

/** Connects Sequelize to MariaDB. */
export function openSequelize(): Sequelize {
  const sequelize = new Sequelize(settings.mariadb, { logging: false });
  const columns = { id: { type: DataTypes.INTEGER, primaryKey: true }, name: DataTypes.TEXT, sold: DataTypes.INTEGER };
  ItemModel.init(columns, { sequelize, tableName: 'items', timestamps: false });
  return sequelize;
}
