import { Injectable } from '@nestjs/common';
import { Cacheable, CacheEvict, CacheGuardService, CachePut } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { checkpoint } from './checkpoints.js';
import { STORES, type Figures } from './stores.js';
import { WORLD, type Driver } from './world.js';

/** The methods that change the stock. Each tells the cache in another way. */
export type Writer = 'evict' | 'put' | 'delete' | 'set';

const key = (driver: Driver, id: number) => `stock:${driver}:${id}`;

/** Rows on each driver. A method may be handed a transaction, which is no part of its key. */
@Injectable()
export class StockService {
  constructor(private readonly cache: CacheGuardService) {}

  @Cacheable({ key })
  async one(driver: Driver, id: number, figures: Figures = STORES[driver]) {
    ran(`drivers: ${driver}`);
    const stock = await figures.read(key(driver, id));
    await checkpoint('stock read');
    return { stock };
  }

  @Cacheable({ key: (driver) => `shelf:${driver}` })
  async shelf(driver: Driver, figures?: Figures) {
    ran('drivers: nested entry');
    const shelf = [];
    for (const id of WORLD.ids) shelf.push(await this.one(driver, id, figures));
    return shelf;
  }

  /** It must see a change from another instance at once. */
  @Cacheable({ memory: false })
  async strict(driver: Driver, id: number) {
    ran('drivers: memory off');
    return this.one(driver, id);
  }

  @CacheEvict({ key })
  async evict(driver: Driver, id: number, stock: number, figures: Figures) {
    await figures.write(key(driver, id), stock);
  }

  @CachePut({ key })
  async put(driver: Driver, id: number, stock: number, figures: Figures) {
    await figures.write(key(driver, id), stock);
    return { stock };
  }

  async delete(driver: Driver, id: number, stock: number, figures: Figures) {
    await figures.write(key(driver, id), stock);
    await this.cache.delete(key(driver, id));
  }

  async set(driver: Driver, id: number, stock: number, figures: Figures) {
    await figures.write(key(driver, id), stock);
    await this.cache.set(key(driver, id), { stock });
  }
}
