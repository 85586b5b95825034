import { Catch, NotFoundException, type ArgumentsHost } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { EntityNotFoundError } from 'typeorm';

/** Makes a 404 of TypeORM's error. A hit that threw another class, or lost the message, would show. */
@Catch(EntityNotFoundError)
export class NotFoundFilter extends BaseExceptionFilter {
  override catch(error: EntityNotFoundError, host: ArgumentsHost): void {
    super.catch(new NotFoundException(error.message), host);
  }
}
