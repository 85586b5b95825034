import { Body, Controller, Delete, Get, Param, ParseIntPipe, Patch, Put, Query } from '@nestjs/common';
import { ProductsService } from './products.service.js';

/** Routes that are not cached themselves, over providers that are. */
@Controller('products')
export class ProductsController {
  constructor(private readonly products: ProductsService) {}

  @Get('prices')
  async prices(@Query('ids') ids: string) {
    const wanted = ids.split(',').map(Number);
    const prices = await this.products.prices(wanted);
    return wanted.map((id) => prices.get(id) ?? null);
  }

  @Get(':id')
  async one(@Param('id', ParseIntPipe) id: number) {
    const product = await this.products.one(id);
    // Changes what it was given, which must not reach the entry.
    product.price *= 2;
    return product;
  }

  @Patch(':id')
  reprice(@Param('id', ParseIntPipe) id: number, @Body('price') price: number) {
    return this.products.reprice(id, price);
  }

  @Put(':id')
  put(@Param('id', ParseIntPipe) id: number, @Body() fields: { category: string; price: number }) {
    return this.products.replace(id, fields);
  }

  @Delete(':id')
  remove(@Param('id', ParseIntPipe) id: number) {
    return this.products.replace(id);
  }
}
