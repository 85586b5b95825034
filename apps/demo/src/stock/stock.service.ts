import { ConflictException, Injectable } from '@nestjs/common';
import { Cacheable, CacheEvict, CachePut } from 'nestjs-cache-guard';
import { Database, type Sql } from '../database/database.js';
import { PRODUCT_IDS, productTag } from '../products/cache-names.js';
import { noSuchProduct } from '../products/product-id.js';
import type { Order, Stock } from './stock.dto.js';

const stockKey = (id: number): string => `stock:${id}`;

// An old level must never be shown. So it skips L1, which every instance would drop a moment apart, and never stands in.
const STOCK_POLICY = {
  key: stockKey,
  memory: false,
  staleIfError: 0,
  // Warehouse deliveries bypass this API; a sold-out product should not stay so for long.
  ttl: ({ available }: Stock) => (available === 0 ? '10s' : '1m'),
  notFoundTtl: '10s',
  tags: (_: unknown, id: number) => [productTag(id)],
};

/** Stock levels, and the orders that lower them. */
@Injectable()
export class StockService {
  constructor(private readonly database: Database) {}

  @Cacheable({ ...STOCK_POLICY, bloom: { name: PRODUCT_IDS, absent: noSuchProduct } })
  level(id: number): Promise<Stock> {
    return readStock(this.database, id);
  }

  @CachePut(STOCK_POLICY)
  async setLevel(id: number, available: number): Promise<Stock> {
    const text = 'UPDATE products SET stock = $2 WHERE id = $1::bigint RETURNING stock AS available';
    return (await this.database.query<Stock>(text, [id, available]))[0] ?? noSuchProduct(id);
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

  /** Called inside a transaction, so its eviction waits for the commit. */
  @CacheEvict({ key: stockKey })
  async take(id: number, quantity: number, sql: Sql): Promise<void> {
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
