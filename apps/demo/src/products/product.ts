import { ApiProperty, PickType } from '@nestjs/swagger';

/** A product as the API shows it. Its stock changes too often to be cached with it. */
export class Product {
  @ApiProperty({ example: 1 }) id!: number;
  @ApiProperty({ example: 'Compact copper bowl' }) name!: string;
  @ApiProperty({ example: 'Made to last and easy to mend.' }) description!: string;
  @ApiProperty({ example: 2499 }) priceCents!: number;
  @ApiProperty() updatedAt!: Date;
}

/** As much of a product as a basket or a list shows. */
export class ProductSummary extends PickType(Product, ['id', 'name', 'priceCents']) {}

/** One page of a list or a search. */
export class ProductPage {
  @ApiProperty({ type: [Product] }) items!: Product[];
  @ApiProperty({ description: 'Matches on all pages.' }) total!: number;
  @ApiProperty() page!: number;
  @ApiProperty() pageSize!: number;
}
