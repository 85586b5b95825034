import { Controller, Get, Param } from '@nestjs/common';
import { Cacheable } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { ItemsService } from './items.service.js';
import { QuotesService } from './quotes.service.js';
import { EDGE } from './route-options.js';
import { StockService } from './stock.service.js';
import type { Driver, Orm } from './world.js';

/** The reads that are the same for every caller. */
@Controller()
export class ReadsController {
  constructor(
    private readonly stock: StockService,
    private readonly quotes: QuotesService,
    private readonly items: ItemsService,
  ) {}

  @Get('stock/:driver')
  shelf(@Param('driver') driver: Driver) {
    return this.stock.shelf(driver);
  }

  @Get('stock/:driver/:id')
  one(@Param('driver') driver: Driver, @Param('id') id: string) {
    return this.stock.one(driver, +id);
  }

  @Get('stock/:driver/:id/strict')
  strict(@Param('driver') driver: Driver, @Param('id') id: string) {
    return this.stock.strict(driver, +id);
  }

  @Get('stock/:driver/:id/page')
  @Cacheable(EDGE)
  page(@Param('driver') driver: Driver, @Param('id') id: string) {
    ran('drivers: edge route');
    return this.stock.one(driver, +id);
  }

  @Get('quotes/:id')
  quote(@Param('id') id: string) {
    return this.quotes.quote(+id);
  }

  @Get('rates/:id')
  rate(@Param('id') id: string) {
    return this.quotes.rate(+id);
  }

  /** It leaves out `sold`, which nothing invalidates. */
  @Get('items/:orm/:id')
  async item(@Param('orm') orm: Orm, @Param('id') id: string) {
    const item = await this.items.one(orm, +id);
    return { type: item.constructor.name, name: item.name };
  }
}
