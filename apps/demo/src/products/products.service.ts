import { BadRequestException, Inject, Injectable } from '@nestjs/common';
import { BloomSource, CacheableMany } from 'nestjs-cache-guard';
import { SHOP_CONFIG, type ShopConfig } from '../config.js';
import { PRODUCT_IDS } from './cache-names.js';
import { noSuchProduct } from './product-id.js';
import type { CreateProductDto, UpdateProductDto } from './product.dto.js';
import type { Product, ProductSummary } from './product.js';
import { ProductsRepository } from './products.repository.js';

const IDS_PER_QUERY = 5000;

/** Changes to products, and what the cache needs to know about the catalogue. */
@Injectable()
export class ProductsService {
  constructor(
    private readonly repository: ProductsRepository,
    @Inject(SHOP_CONFIG) private readonly config: ShopConfig,
  ) {}

  /** Baskets overlap, so each product is an entry of its own, and one query fetches those that are not cached. */
  @CacheableMany({ key: (id: number) => `summary:${id}` })
  async summaries(ids: number[]): Promise<Map<number, ProductSummary>> {
    const products = await this.repository.findMany(ids);
    return new Map(products.map(({ id, name, priceCents }) => [id, { id, name, priceCents }]));
  }

  create(product: CreateProductDto): Promise<Product> {
    return this.repository.insert(product);
  }

  async update(id: number, change: UpdateProductDto): Promise<Product> {
    if (Object.values(change).every((value) => value === undefined)) {
      throw new BadRequestException('There is nothing to change. Give a name, a description or a priceCents.');
    }
    return (await this.repository.update(id, change)) ?? noSuchProduct(id);
  }

  async remove(id: number): Promise<void> {
    if (!(await this.repository.delete(id))) noSuchProduct(id);
  }

  @BloomSource(PRODUCT_IDS, { capacity: 50_000 })
  async *everyId(): AsyncGenerator<number> {
    for (let last: number | undefined = 0; last !== undefined;) {
      const ids = await this.repository.idsAfter(last, IDS_PER_QUERY);
      yield* ids;
      last = ids[IDS_PER_QUERY - 1];
    }
  }

  /** The products that the first visitors after a deploy are most likely to ask for. */
  async idsToWarm(): Promise<number[]> {
    return (await this.repository.bestsellers(this.config.warmProducts)).map(({ id }) => id);
  }
}
