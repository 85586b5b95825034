import { DataTypes, Sequelize } from 'sequelize';
import { Column, DataSource, Entity, EntitySchema, PrimaryColumn } from 'typeorm';

/** Makes the table and its rows anew. */
export const RESET = `
  DROP TABLE IF EXISTS products;
  CREATE TABLE products (id int PRIMARY KEY, name text, stock int, price int);
  INSERT INTO products VALUES (1, 'Lamp', 10, 100), (2, 'Desk', 10, 100);`;

/** One app's connection through an ORM whose entities are cached. */
export interface Orm {
  client: object;
  find(id: number): Promise<any>;
  /** Changes an entity and saves it, in the ORM's usual way. */
  save(entity: any, changes: object): Promise<unknown>;
  close(): Promise<unknown>;
}

@Entity('products')
class Product {
  @PrimaryColumn('int') id!: number;
  @Column('text') name!: string;
  @Column('int') stock!: number;
  @Column('int') price!: number;
}

/** Its rows are plain objects. */
export const PRODUCT_SCHEMA = new EntitySchema<any>({
  name: 'products',
  columns: {
    id: { type: 'int', primary: true },
    name: { type: 'text' },
    stock: { type: 'int' },
    price: { type: 'int' },
  },
});

export async function typeOrm(url: string, entity: typeof Product | EntitySchema = Product): Promise<Orm> {
  const source = await new DataSource({
    type: 'postgres',
    url,
    entities: [entity],
    installExtensions: false,
  }).initialize();
  const products = source.getRepository<any>(entity);
  return {
    client: source,
    find: (id) => products.findOneBy({ id }),
    save: (found, changes) => products.save(Object.assign(found, changes)),
    close: () => source.destroy(),
  };
}

export async function sequelize(url: string): Promise<Orm> {
  const client = new Sequelize(url, { logging: false });
  const columns = { name: DataTypes.TEXT, stock: DataTypes.INTEGER, price: DataTypes.INTEGER };
  const model = client.define('product', columns, { timestamps: false });
  return {
    client,
    find: (id) => model.findByPk(id),
    save: (entity, changes) => entity.update(changes),
    close: () => client.close(),
  };
}
