import { ForbiddenException, Injectable } from '@nestjs/common';
import { Cacheable, CacheableMany, CacheEvict, CachePut } from '../../app/library.js';
import { ran } from '../../app/runs.js';
import { checkpoint } from './checkpoints.js';
import { currentTenant, currentUser } from './context.js';
import { STORES } from './stores.js';

interface Orders {
  owner: string;
  total: number | null;
}

const owner = () => `${currentTenant()}:${currentUser()?.name}`;
const ORDERS = { key: () => 'orders', tags: (orders?: Orders) => [`orders:${orders?.owner}`] };

/** Providers whose keys say nothing of the caller. The app sets no `partition`, so only the context keeps them apart. */
@Injectable()
export class OrdersService {
  @Cacheable(ORDERS)
  async mine(): Promise<Orders> {
    ran('context: provider');
    const total = await STORES.pg.read(`orders:${owner()}`);
    await checkpoint('orders read');
    // Read after the wait, when other callers may have joined the load.
    return { owner: owner(), total };
  }

  /** Which fields it reads depends on what it has read. */
  @Cacheable()
  async salaries(): Promise<string> {
    if (!currentUser()?.isAdmin) throw new ForbiddenException();
    ran('context: provider by role');
    return `The salaries of ${currentTenant()}`;
  }

  @CacheableMany({ key: (id) => `price:${id}` })
  async prices(ids: number[]): Promise<Map<number, number | null>> {
    ran('context: batch', ids.length);
    const read = async (id: number) => [id, await STORES.mysql2.read(`price:${currentTenant()}:${id}`)] as const;
    return new Map(await Promise.all(ids.map(read)));
  }

  /** It reads no context itself, and so depends on it only through entries that may be hits. */
  @Cacheable()
  async summary() {
    ran('context: nested entry');
    const [orders, prices] = await Promise.all([this.mine(), this.prices([1])]);
    return { orders, price: prices.get(1) };
  }

  @CacheEvict({ tags: ORDERS.tags })
  async order(total: number): Promise<Orders> {
    await STORES.pg.write(`orders:${owner()}`, total);
    return { owner: owner(), total };
  }

  @CachePut(ORDERS)
  async orderAndPut(total: number): Promise<Orders> {
    await STORES.pg.write(`orders:${owner()}`, total);
    return { owner: owner(), total };
  }

  @CacheEvict({ key: (id) => `price:${id}` })
  async reprice(id: number, price: number): Promise<void> {
    await STORES.mysql2.write(`price:${currentTenant()}:${id}`, price);
  }
}
