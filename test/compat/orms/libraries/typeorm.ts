import { Column, DataSource, Entity, PrimaryColumn, type EntityManager } from 'typeorm';
import { DATABASE_URL, type Library } from '../library.js';

@Entity('products')
class Product {
  @PrimaryColumn('int') id!: number;
  @Column('text') name!: string;
  @Column('int') price!: number;
  @Column('decimal') weight!: string;
  @Column('timestamptz') added!: Date;
}

/** TypeORM, with an entity class. */
export async function connect(): Promise<Library<EntityManager>> {
  const source = await new DataSource({ type: 'postgres', url: DATABASE_URL, entities: [Product] }).initialize();
  return {
    client: source,
    watchedAs: 'TypeORM',
    find: (id, manager = source.manager) => manager.findOneBy(Product, { id }),
    setPrice: (id, price, manager) => manager.update(Product, id, { price }),
    transaction: (work) => source.transaction(work),
    save: (entity, changes) => source.manager.save(Object.assign(entity, changes)),
    close: () => source.destroy(),
  };
}
