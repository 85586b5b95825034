import { applyDecorators } from '@nestjs/common';
import { ApiProperty, ApiPropertyOptional, PartialType } from '@nestjs/swagger';
import { Transform, Type } from 'class-transformer';
import { ArrayMaxSize, IsInt, IsString, Length, Max, Min, NotContains, ValidateIf } from 'class-validator';

/** Validates a whole number within bounds. */
export function IsIntBetween(min: number, max: number, each = false): PropertyDecorator {
  return applyDecorators(IsInt({ each }), Min(min, { each }), Max(max, { each }));
}

/** PostgreSQL's text cannot hold NUL. */
function IsText(minLength: number, maxLength: number): PropertyDecorator {
  const withoutNul = NotContains('\0', { message: '$property must be text without a NUL character' });
  return applyDecorators(IsString(), Length(minLength, maxLength), withoutNul);
}

/** The body of `POST /products`. */
export class CreateProductDto {
  @ApiProperty({ example: 'Slim oak desk', maxLength: 200 })
  @IsText(1, 200)
  name!: string;

  @ApiPropertyOptional({ maxLength: 2000 })
  @ValidateIf((_, value) => value !== undefined)
  @IsText(0, 2000)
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
  @Type(() => Number)
  @IsIntBetween(1, 1_000_000)
  page: number = 1;

  @ApiPropertyOptional({ type: Number, default: 20, maximum: 100 })
  @Type(() => Number)
  @IsIntBetween(1, 100)
  pageSize: number = 20;

  @ApiPropertyOptional({ type: String, description: 'Part of the name, in any case.' })
  @IsText(0, 100)
  search: string = '';
}

/** The query of `GET /products/summaries`. */
export class ProductIdsDto {
  @ApiProperty({ type: String, example: '1,2,3', description: 'Up to 100 ids, separated by commas.' })
  @Transform(({ value }) => String(value).split(',').map(Number))
  @ArrayMaxSize(100)
  @IsIntBetween(1, Number.MAX_SAFE_INTEGER, true)
  ids!: number[];
}
