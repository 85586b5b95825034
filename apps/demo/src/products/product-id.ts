import { BadRequestException, NotFoundException, Param } from '@nestjs/common';

/** The route's `:id`, as a number small enough to be exact. */
export function ProductId(): ParameterDecorator {
  return Param('id', {
    transform(id: unknown): number {
      if (Number.isSafeInteger(id)) return id as number;
      throw new BadRequestException('A product id is a whole number of at most 15 digits.');
    },
  });
}

/** Throws the 404 for a product that does not exist. */
export function noSuchProduct(id: number): never {
  throw new NotFoundException(`There is no product ${id}.`);
}
