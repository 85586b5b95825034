import { EntityManager, EntitySchema, wrap } from '@mikro-orm/postgresql';
import { Injectable } from '@nestjs/common';
import { Cacheable, CacheEvict } from 'nestjs-cache-guard';

export class Product {
  id: number;
  price: number;
}

export const ProductSchema = new EntitySchema({
  class: Product,
  properties: { id: { type: 'number', primary: true }, price: { type: 'number' } },
});

@Injectable()
export class ProductsService {
  constructor(private readonly em: EntityManager) {}

  @Cacheable({ tags: (_, id) => [`product:${id}`] })
  async findOne(id: number) {
    return wrap(await this.em.findOneOrFail(Product, id)).toObject();
  }

  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async reprice(id: number, price: number) {
    (await this.em.findOneOrFail(Product, id)).price = price;
    await this.em.flush();
  }
}
