import { ApiProperty, ApiPropertyOptional, PartialType } from '@nestjs/swagger';
import { Transform } from 'class-transformer';
import { ArrayMaxSize, ValidateIf } from 'class-validator';
import { IsIntBetween, IsNotBlank, IsText, parseDigits } from '../validation.js';

/** The body of `POST /products`. */
export class CreateProductDto {
  @ApiProperty({ example: 'Slim oak desk', maxLength: 200 })
  @IsNotBlank()
  @IsText(200)
  name!: string;

  @ApiPropertyOptional({ example: 'Fits a small room.', maxLength: 2000 })
  @ValidateIf((_, value) => value !== undefined)
  @IsText(2000)
  description?: string;

  @ApiProperty({ example: 24900 })
  @IsIntBetween(0, 1_000_000_000)
  priceCents!: number;
}

/** The body of `PATCH /products/:id`. */
export class UpdateProductDto extends PartialType(CreateProductDto, { skipNullProperties: false }) {}

/** The query of `GET /products`. */
export class ListProductsDto {
  @ApiPropertyOptional({ type: Number, default: 1 })
  @Transform(({ value }) => parseDigits(value))
  @IsIntBetween(1, 1_000_000)
  page: number = 1;

  @ApiPropertyOptional({ type: Number, default: 20, maximum: 100 })
  @Transform(({ value }) => parseDigits(value))
  @IsIntBetween(1, 100)
  pageSize: number = 20;

  @ApiPropertyOptional({ type: String, description: 'Part of the name, in any case.' })
  @IsText(100)
  search: string = '';
}

/** The query of `GET /products/summaries`. */
export class ProductIdsDto {
  @ApiProperty({ type: String, example: '1,2,3', description: 'Up to 100 ids, separated by commas.' })
  @Transform(({ value }) => String(value).split(',').map(parseDigits))
  @ArrayMaxSize(100)
  @IsIntBetween(1, Number.MAX_SAFE_INTEGER, true)
  ids!: number[];
}
