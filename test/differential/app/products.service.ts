import { Injectable } from '@nestjs/common';
import { DataSource, In } from 'typeorm';
import { Product } from './entities.js';
import { Cacheable, CacheableMany, CacheEvict } from './library.js';
import { ran } from './runs.js';
import { currentTenant } from './tenant.js';

/** Cached providers: by key, in batches and by tag. */
@Injectable()
export class ProductsService {
  constructor(private readonly database: DataSource) {}

  @Cacheable({ key: (id) => `product:${id}` })
  async one(id: number): Promise<Product> {
    ran('provider by key');
    return this.database.manager.findOneByOrFail(Product, { tenant: currentTenant(), id });
  }

  @CacheableMany({ key: (id) => `price:${id}` })
  async prices(ids: number[]): Promise<Map<number, number>> {
    ran('batch', ids.length);
    const products = await this.database.manager.findBy(Product, { tenant: currentTenant(), id: In(ids) });
    return new Map(products.map(({ id, price }) => [id, price]));
  }

  @Cacheable({ tags: (_, category) => [`category:${category}`] })
  async idsIn(category: string): Promise<number[]> {
    ran('provider by tag');
    const where = { tenant: currentTenant(), category };
    return (await this.database.manager.find(Product, { where, order: { id: 'ASC' } })).map(({ id }) => id);
  }

  /** Leaves the categories alone, so that their pages change only through the entries that they are built from. */
  @CacheEvict({ key: (id) => [`product:${id}`, `price:${id}`], tags: ['catalogue'] })
  async reprice(id: number, price: number): Promise<void> {
    await this.database.manager.update(Product, { tenant: currentTenant(), id }, { price });
  }

  @CacheEvict({
    key: (id) => [`product:${id}`, `price:${id}`],
    tags: (categories) => ['catalogue', ...(categories ?? []).map((name) => `category:${name}`)],
  })
  async replace(id: number, fields?: Pick<Product, 'category' | 'price'>): Promise<string[]> {
    const where = { tenant: currentTenant(), id };
    const old = await this.database.manager.findOneBy(Product, where);
    await this.database.manager.delete(Product, where);
    if (fields) await this.database.manager.insert(Product, { ...where, ...fields });
    return [old, fields].flatMap((row) => row?.category ?? []);
  }
}
