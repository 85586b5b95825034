import { ConflictException, Injectable } from '@nestjs/common';
import { Cacheable } from 'nestjs-cache-guard';
import { Database, type Sql } from '../database/database.js';
import { PRODUCT_IDS } from '../products/cache-names.js';
import { noSuchProduct } from '../products/product-id.js';
import type { Order, Stock } from './stock.dto.js';

// An old level must never be shown. So it skips L1, which every instance would drop a moment apart, and never stands in.
const STOCK_POLICY = {
  key: (id: number) => `stock:${id}`,
  memory: false,
  staleIfError: 0,
  // A sold-out product rarely changes, so its level is worth keeping longer.
  ttl: ({ available }: Stock) => (available === 0 ? '10m' : '1m'),
  notFoundTtl: '10s',
};

/** Stock levels, and the orders that lower them. */
@Injectable()
export class StockService {
  constructor(private readonly database: Database) {}

  @Cacheable({ ...STOCK_POLICY, bloom: { name: PRODUCT_IDS, absent: noSuchProduct } })
  level(id: number): Promise<Stock> {
    return readStock(this.database, id);
  }

  async setLevel(id: number, available: number): Promise<Stock> {
    await this.database.query('UPDATE products SET stock = $2 WHERE id = $1::bigint', [id, available]);
    // This read waits until the write has been invalidated, so it sees the new level.
    return this.level(id);
  }

  placeOrder(id: number, quantity: number): Promise<Order> {
    return this.database.transaction(async (sql) => {
      await this.take(id, quantity, sql);
      const text = `
        INSERT INTO orders (product_id, quantity) VALUES ($1, $2)
        RETURNING id, product_id AS "productId", quantity, placed_at AS "placedAt"`;
      return (await sql.query<Order>(text, [id, quantity]))[0] as Order;
    });
  }

  private async take(id: number, quantity: number, sql: Sql): Promise<void> {
    const text = `
      UPDATE products SET stock = stock - $2, sold = sold + $2
      WHERE id = $1::bigint AND stock >= $2 RETURNING id`;
    if ((await sql.query(text, [id, quantity])).length > 0) return;
    throw new ConflictException(`Only ${(await readStock(sql, id)).available} left.`);
  }
}

async function readStock(sql: Sql, id: number): Promise<Stock> {
  const [stock] = await sql.query<Stock>('SELECT stock AS available FROM products WHERE id = $1::bigint', [id]);
  return stock ?? noSuchProduct(id);
}
