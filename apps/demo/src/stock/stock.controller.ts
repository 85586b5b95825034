import { Body, Controller, Get, Post, Put } from '@nestjs/common';
import { ApiCreatedResponse, ApiOkResponse, ApiOperation } from '@nestjs/swagger';
import { ApiBodyErrors, ApiErrors } from '../openapi.js';
import { ApiProductId, ProductId } from '../products/product-id.js';
import { Order, PlaceOrderDto, Stock } from './stock.dto.js';
import { StockService } from './stock.service.js';

/** A product's stock and orders. */
@Controller('products/:id')
@ApiErrors(503)
export class StockController {
  constructor(private readonly stock: StockService) {}

  @Get('stock')
  @ApiOperation({
    summary: 'How many are available',
    description: 'A value that must not be stale: `memory: false`. Also `ttl` as a function, and `notFoundTtl`.',
  })
  @ApiOkResponse({ type: Stock })
  @ApiProductId()
  level(@ProductId() id: number): Promise<Stock> {
    return this.stock.level(id);
  }

  @Put('stock')
  @ApiOperation({
    summary: 'Record a stock count',
    description: 'A handler that reads its own write through the cache.',
  })
  @ApiOkResponse({ type: Stock })
  @ApiProductId()
  @ApiBodyErrors()
  setLevel(@ProductId() id: number, @Body() { available }: Stock): Promise<Stock> {
    return this.stock.setLevel(id, available);
  }

  @Post('orders')
  @ApiOperation({
    summary: 'Order a product',
    description: 'A transaction, whose changes are invalidated only if it commits.',
  })
  @ApiCreatedResponse({ type: Order })
  @ApiProductId()
  @ApiBodyErrors()
  @ApiErrors(409)
  placeOrder(@ProductId() id: number, @Body() { quantity }: PlaceOrderDto): Promise<Order> {
    return this.stock.placeOrder(id, quantity);
  }
}
