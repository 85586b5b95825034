import { Inject, Injectable } from '@nestjs/common';
import { eq } from 'drizzle-orm';
import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
import { integer, pgTable } from 'drizzle-orm/pg-core';
import { Cacheable, CacheEvict } from 'nestjs-cache-guard';

const products = pgTable('products', { id: integer().primaryKey(), price: integer().notNull() });

@Injectable()
export class ProductsService {
  constructor(@Inject('DATABASE') private readonly db: NodePgDatabase) {}

  @Cacheable({ tags: (_, id) => [`product:${id}`] })
  async findOne(id: number) {
    const [product] = await this.db.select().from(products).where(eq(products.id, id));
    return product;
  }

  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async reprice(id: number, price: number, tx: Pick<NodePgDatabase, 'update'>) {
    await tx.update(products).set({ price }).where(eq(products.id, id));
  }

  /** Both evictions wait for the commit. */
  discountPair(first: number, second: number) {
    return this.db.transaction(async (tx) => {
      await this.reprice(first, 5, tx);
      await this.reprice(second, 5, tx);
    });
  }
}
