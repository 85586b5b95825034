import { applyDecorators, BadRequestException, NotFoundException, Param } from '@nestjs/common';
import { ApiParam } from '@nestjs/swagger';
import { ApiErrors } from '../openapi.js';
import { parseDigits } from '../validation.js';

/** The route's `:id`, as a number small enough to be exact. */
export function ProductId(): ParameterDecorator {
  // Given `Param('id')`, the global ValidationPipe would turn `1e3` into 1000 before this pipe saw it.
  return Param({
    transform(params: { id: string }): number {
      const id = parseDigits(params.id);
      if (Number.isNaN(id)) throw new BadRequestException('A product id is a whole number of at most 15 digits.');
      return id;
    },
  });
}

/** Documents a route's `:id`, and the errors that it can cause. */
export function ApiProductId(example = 4242): MethodDecorator {
  const description = 'The seeded products have the ids from 1 to 10000.';
  return applyDecorators(ApiParam({ name: 'id', type: 'integer', example, description }), ApiErrors(400, 404));
}

/** Throws the 404 for a product that does not exist. */
export function noSuchProduct(id: number): never {
  throw new NotFoundException(`There is no product ${id}.`);
}
