import { Inject, Injectable } from '@nestjs/common';
import { defineContract, postgres15, postgresDriver } from '@prisma/orm-postgres/contract-builder';
import type { PostgresClient } from '@prisma/orm-postgres/runtime';
import { Cacheable, CacheEvict } from 'nestjs-cache-guard';

export const contract = defineContract(
  { requiredCapabilities: [...postgres15, ...postgresDriver] },
  ({ field, model, type }) => ({
    models: {
      Product: model('Product', {
        fields: { id: field.column(type.Int()).id(), price: field.column(type.Int()) },
      }).sql({ table: 'products' }),
    },
  }),
);

type Database = PostgresClient<typeof contract>;

@Injectable()
export class ProductsService {
  constructor(@Inject('DATABASE') private readonly db: Database) {}

  @Cacheable({ tags: (_, id) => [`product:${id}`] })
  async findOne(id: number) {
    return this.db.orm.public.Product.firstOrThrow({ id });
  }

  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async reprice(id: number, price: number, tx: Pick<Database, 'orm'>) {
    await tx.orm.public.Product.where({ id }).updateFirst({ price });
  }

  /** Both evictions wait for the commit. */
  discountPair(first: number, second: number) {
    return this.db.transaction(async (tx) => {
      await this.reprice(first, 5, tx);
      await this.reprice(second, 5, tx);
    });
  }
}
