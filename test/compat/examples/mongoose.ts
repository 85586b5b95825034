import { Injectable } from '@nestjs/common';
import { InjectModel } from '@nestjs/mongoose';
import type { ClientSession, Model } from 'mongoose';
import { Cacheable, CacheEvict } from 'nestjs-cache-guard';

@Injectable()
export class ProductsService {
  constructor(@InjectModel('Product') private readonly products: Model<{ price: number }>) {}

  @Cacheable({ tags: (_, id) => [`product:${id}`] })
  async findOne(id: string) {
    return this.products.findById(id).orFail();
  }

  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async reprice(id: string, price: number, session: ClientSession) {
    await this.products.updateOne({ _id: id }, { price }, { session });
  }

  /** Both evictions wait for the commit. */
  discountPair(first: string, second: string) {
    return this.products.db.transaction(async (session) => {
      await this.reprice(first, 5, session);
      await this.reprice(second, 5, session);
    });
  }
}
