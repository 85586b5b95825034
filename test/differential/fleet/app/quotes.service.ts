import { Injectable } from '@nestjs/common';
import { Cacheable, CacheGuardService, CachePut } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { checkpoint } from './checkpoints.js';
import { StockService } from './stock.service.js';
import { STORES } from './stores.js';

const key = (id: number) => `quote:${id}`;

/** Values that the app stores itself: with `@CachePut`, and with `set` after `get`. */
@Injectable()
export class QuotesService {
  constructor(
    private readonly stock: StockService,
    private readonly cache: CacheGuardService,
  ) {}

  @Cacheable({ key })
  async quote(id: number) {
    ran('writes: entry of a put');
    return { margin: await STORES.pg.read(`margin:${id}`), ...(await this.stock.one('pg', id)) };
  }

  /** A change of the stock does not name this key, and must still remove what is put here. */
  @CachePut({ key })
  async setMargin(id: number, margin: number) {
    await STORES.pg.write(`margin:${id}`, margin);
    const { stock } = await this.stock.one('pg', id);
    await checkpoint('before put');
    return { margin, stock };
  }

  async rate(id: number) {
    const cached = await this.cache.get<object>(`rate:${id}`);
    if (cached) return cached;
    ran('writes: get and set');
    const value = { rate: await STORES.postgres.read(`rate:${id}`) };
    await checkpoint('before set');
    await this.cache.set(`rate:${id}`, value, { tags: [`rates:${id}`] });
    return value;
  }

  async setRate(id: number, rate: number, by: 'key' | 'tag') {
    await STORES.postgres.write(`rate:${id}`, rate);
    await (by === 'key' ? this.cache.delete(`rate:${id}`) : this.cache.invalidateTags(`rates:${id}`));
  }
}
