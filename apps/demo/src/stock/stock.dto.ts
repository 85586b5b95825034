import { ApiProperty } from '@nestjs/swagger';
import { IsIntBetween } from '../validation.js';

/** How many of a product can be ordered. */
export class Stock {
  @ApiProperty({ example: 40 })
  @IsIntBetween(0, 1_000_000)
  available!: number;
}

/** The body of `POST /products/:id/orders`. */
export class PlaceOrderDto {
  @ApiProperty({ example: 1 })
  @IsIntBetween(1, 1000)
  quantity!: number;
}

/** An order that has been placed. */
export class Order extends PlaceOrderDto {
  @ApiProperty() id!: number;
  @ApiProperty() productId!: number;
  @ApiProperty() placedAt!: Date;
}
