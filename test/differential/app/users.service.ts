import { Injectable } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { User } from './entities.js';
import { Cacheable, CachePut } from './library.js';
import { ran } from './runs.js';
import { currentTenant } from './tenant.js';

/** Users are kept in Redis alone, so that every hit has to rebuild the class. */
@Injectable()
export class UsersService {
  constructor(private readonly database: DataSource) {}

  @Cacheable({ key: (id) => `user:${id}`, memory: false })
  async one(id: number): Promise<User> {
    ran('provider in Redis');
    return this.database.manager.findOneByOrFail(User, { tenant: currentTenant(), id });
  }

  @CachePut({ key: (id) => `user:${id}`, memory: false })
  async rename(id: number, name: string): Promise<User> {
    const where = { tenant: currentTenant(), id };
    await this.database.manager.update(User, where, { name });
    return this.database.manager.findOneByOrFail(User, where);
  }
}
