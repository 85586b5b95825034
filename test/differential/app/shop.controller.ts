import { Controller, Get, Header, Param, Query } from '@nestjs/common';
import { ClsService } from 'nestjs-cls';
import { DatabaseError } from 'pg';
import { DataSource, QueryFailedError } from 'typeorm';
import { Product } from './entities.js';
import { Cacheable } from './library.js';
import { ProductsService } from './products.service.js';
import { ran } from './runs.js';
import { settings } from './settings.js';
import { currentTenant } from './tenant.js';
import { WORLD } from './world.js';

const PAGE_SIZE = 3;

/** The options of every public route. Release 0.1.0 has no `edge`, and nestjs-cls always adds a global guard. */
const PUBLIC = { scope: 'public', ...(settings.cache !== '0.1.0' && { edge: { skipGuards: true } }) } as const;

/** Public routes. */
@Controller('shop')
export class ShopController {
  constructor(
    private readonly products: ProductsService,
    private readonly database: DataSource,
    private readonly cls: ClsService,
  ) {}

  /** Nothing evicts it but the entry that it is built from. `+id` is what Nest's generator writes. */
  @Get('products/:id')
  @Cacheable(PUBLIC)
  product(@Param('id') id: string) {
    ran('public route');
    return this.products.one(+id);
  }

  @Get('categories/:name')
  @Cacheable(PUBLIC)
  async category(@Param('name') name: string) {
    ran('public nested route');
    const ids = await this.products.idsIn(name);
    const prices = await this.products.prices(ids);
    return { name, products: ids.map((id) => ({ id, price: prices.get(id) })) };
  }

  /** The page is not validated, so TypeORM throws for one that is no number. */
  @Get('catalogue')
  @Cacheable({ ...PUBLIC, tags: ['catalogue'] })
  catalogue(@Query('page') page: string) {
    ran('public tagged route');
    const rows = this.database.manager.createQueryBuilder(Product, 'product').where({ tenant: currentTenant() });
    return rows
      .orderBy('product.id')
      .offset(Number(page) * PAGE_SIZE)
      .limit(PAGE_SIZE)
      .getMany();
  }

  /** SQLite has no uuid type, so this throws what TypeORM does on PostgreSQL. */
  @Get('coupons/:code')
  @Cacheable(PUBLIC)
  coupon(@Param('code') code: string) {
    ran('public route by uuid');
    if (/^[\da-f-]{36}$/.test(code)) return code === WORLD.coupon ? { code, tenant: currentTenant() } : null;
    const error = new DatabaseError(`invalid input syntax for type uuid: "${code}"`, 0, 'error');
    throw new QueryFailedError('SELECT', [code], Object.assign(error, { severity: 'ERROR', code: '22P02' }));
  }

  /** The language is no argument, so only `Vary` keeps the answers apart. */
  @Get('welcome')
  @Header('Vary', 'Accept-Language')
  @Cacheable(PUBLIC)
  welcome() {
    ran('public route with Vary');
    return `Welcome to ${currentTenant()}, in ${this.cls.get('language')}`;
  }
}
