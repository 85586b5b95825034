import { Injectable } from '@nestjs/common';
import { Cacheable, CacheEvict } from 'nestjs-cache-guard';

// In your app, Prisma generates these types, and PrismaService extends PrismaClient.
interface TransactionClient {
  product: {
    findUniqueOrThrow(query: { where: { id: number } }): Promise<{ id: number; price: number }>;
    update(query: { where: { id: number }; data: { price: number } }): Promise<unknown>;
  };
}
declare class PrismaService {
  product: TransactionClient['product'];
  $transaction<T>(work: (tx: TransactionClient) => Promise<T>): Promise<T>;
}

@Injectable()
export class ProductsService {
  constructor(private readonly prisma: PrismaService) {}

  @Cacheable({ tags: (_, id) => [`product:${id}`] })
  async findOne(id: number) {
    return this.prisma.product.findUniqueOrThrow({ where: { id } });
  }

  @CacheEvict({ tags: (_, id) => [`product:${id}`] })
  async reprice(id: number, price: number, tx: TransactionClient) {
    await tx.product.update({ where: { id }, data: { price } });
  }

  /** Both evictions wait for the commit. */
  discountPair(first: number, second: number) {
    return this.prisma.$transaction(async (tx) => {
      await this.reprice(first, 5, tx);
      await this.reprice(second, 5, tx);
    });
  }
}
