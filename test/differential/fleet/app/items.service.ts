import { Injectable } from '@nestjs/common';
import { DataSource } from 'typeorm';
import { Cacheable, CacheEvict, CacheGuardService } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { Item, ItemModel } from './entities.js';
import type { Orm } from './world.js';

/** What to change in an entity. */
export interface Edit {
  orm: Orm;
  id: number;
  name: string;
  /** Whether it also adds one to the `sold` that it has read. */
  sells: boolean;
}

const key = ({ orm, id }: Pick<Edit, 'orm' | 'id'>) => `item:${orm}:${id}`;

/** Entities that are read through the cache, changed and saved. SQL changes their `sold`, and tells the cache nothing. */
@Injectable()
export class ItemsService {
  constructor(
    private readonly database: DataSource,
    private readonly cache: CacheGuardService,
  ) {}

  @Cacheable({ verify: 0, key: (orm, id) => key({ orm, id }) })
  async one(orm: Orm, id: number): Promise<Item | ItemModel> {
    ran(`entities: ${orm}`);
    if (orm === 'typeorm') return this.database.manager.findOneByOrFail(Item, { id });
    return ItemModel.findByPk(id, { rejectOnEmpty: true });
  }

  /** Only its request says that it may write. */
  async edit(edit: Edit): Promise<void> {
    await this.save(edit);
    await this.cache.delete(key(edit));
  }

  /** Its decorator says so, in a job too. */
  @CacheEvict({ key })
  async editAndEvict(edit: Edit): Promise<void> {
    await this.save(edit);
  }

  private async save({ orm, id, name, sells }: Edit): Promise<void> {
    const item = await this.one(orm, id);
    item.name = name;
    if (sells) item.sold++;
    await (item instanceof ItemModel ? item.save() : this.database.manager.save(item));
  }
}
