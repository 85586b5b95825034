import { Body, Controller, Delete, Get, HttpCode, Patch, Post, Query } from '@nestjs/common';
import { ApiCreatedResponse, ApiNoContentResponse, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { Cacheable } from 'nestjs-cache-guard';
import { ApiBodyErrors, ApiErrors } from '../openapi.js';
import { PRODUCT_IDS, productKey } from './cache-names.js';
import { ApiProductId, noSuchProduct, ProductId } from './product-id.js';
import { CreateProductDto, ListProductsDto, ProductIdsDto, UpdateProductDto } from './product.dto.js';
import { Product, ProductPage, ProductSummary } from './product.js';
import { ProductsRepository } from './products.repository.js';
import { ProductsService } from './products.service.js';

/** The catalogue. Lifetimes and limits that a route does not set come from the module's `defaults`. */
@Controller('products')
@ApiErrors(503)
export class ProductsController {
  constructor(
    private readonly repository: ProductsRepository,
    readonly products: ProductsService,
  ) {}

  // Searches are costly and anyone can make up new ones: they get tight limits, and fruitless ones are not kept.
  @Get()
  @Cacheable({
    scope: 'public',
    key: ({ page, pageSize, search }: ListProductsDto) => `list:${page}:${pageSize}:${search}`,
    unless: ({ total }: ProductPage) => total === 0,
    concurrency: 4,
    queue: 200,
    rateLimit: { perSecond: 100, burst: 200 },
  })
  @ApiOperation({
    summary: 'List or search products',
    description: 'Limits on a costly query: `concurrency`, `queue` and `rateLimit`. `unless` skips empty results.',
  })
  @ApiOkResponse({ type: ProductPage })
  @ApiErrors(400)
  list(@Query() query: ListProductsDto): Promise<ProductPage> {
    return this.repository.page(query);
  }

  // On the front page, so always in demand, and better empty than an error.
  @Get('bestsellers')
  @Cacheable({
    scope: 'public',
    key: 'bestsellers',
    strategy: 'refresh-ahead',
    ttl: '1m',
    softTimeout: '200ms',
    fallback: () => [],
  })
  @ApiOperation({
    summary: 'The ten best-selling products',
    description: 'A key that is always in demand: `refresh-ahead`, `softTimeout` and `fallback`.',
  })
  @ApiOkResponse({ type: [Product] })
  bestsellers(): Promise<Product[]> {
    return this.repository.bestsellers(10);
  }

  @Get('summaries')
  @ApiOperation({
    summary: 'Names and prices of several products; missing ones are left out',
    description: '`@CacheableMany`: one query for the ids that are not cached.',
  })
  @ApiOkResponse({ type: [ProductSummary] })
  @ApiErrors(400)
  async summaries(@Query() { ids }: ProductIdsDto): Promise<ProductSummary[]> {
    const summaries = await this.products.summaries(ids);
    return ids.flatMap((id) => summaries.get(id) ?? []);
  }

  @Get(':id')
  @Cacheable({
    scope: 'public',
    key: productKey,
    bloom: { name: PRODUCT_IDS, absent: noSuchProduct },
    warm: async (self: ProductsController) => (await self.products.idsToWarm()).map((id): [number] => [id]),
  })
  @ApiOperation({
    summary: 'One product',
    description: 'Stale-while-revalidate, `staleIfError`, a Bloom filter, and `warm` for the best sellers.',
  })
  @ApiOkResponse({ type: Product })
  @ApiProductId()
  async findOne(@ProductId() id: number): Promise<Product> {
    return (await this.repository.find(id)) ?? noSuchProduct(id);
  }

  @Post()
  @ApiOperation({
    summary: 'Create a product',
    description: 'No cache code: triggers invalidate what it changes, and add the id to the Bloom filter.',
  })
  @ApiCreatedResponse({ type: Product })
  @ApiErrors(400)
  @ApiBodyErrors()
  create(@Body() product: CreateProductDto): Promise<Product> {
    return this.products.create(product);
  }

  @Patch(':id')
  @ApiOperation({ summary: 'Change a product', description: 'No cache code. The response waits for the invalidation.' })
  @ApiOkResponse({ type: Product })
  @ApiProductId()
  @ApiBodyErrors()
  update(@ProductId() id: number, @Body() change: UpdateProductDto): Promise<Product> {
    return this.products.update(id, change);
  }

  @Delete(':id')
  @HttpCode(204)
  @ApiOperation({ summary: 'Delete a product', description: 'No cache code. The response waits for the invalidation.' })
  @ApiNoContentResponse()
  // Not the other routes' example, which would be gone once this one had been tried.
  @ApiProductId(9999)
  remove(@ProductId() id: number): Promise<void> {
    return this.products.remove(id);
  }
}
