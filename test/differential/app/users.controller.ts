import {
  Body,
  ClassSerializerInterceptor,
  Controller,
  Get,
  Param,
  ParseIntPipe,
  Patch,
  UseInterceptors,
} from '@nestjs/common';
import { UsersService } from './users.service.js';

/** Routes that send an entity with an excluded field. */
@Controller('users')
@UseInterceptors(ClassSerializerInterceptor)
export class UsersController {
  constructor(private readonly users: UsersService) {}

  @Get(':id')
  one(@Param('id', ParseIntPipe) id: number) {
    return this.users.one(id);
  }

  @Patch(':id')
  rename(@Param('id', ParseIntPipe) id: number, @Body('name') name: string) {
    return this.users.rename(id, name);
  }
}
