import { Injectable } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { CreateProductDto, ListProductsDto, UpdateProductDto } from './product.dto.js';
import type { Product, ProductPage } from './product.js';

const PRODUCT = 'id, name, description, price_cents AS "priceCents", updated_at AS "updatedAt"';
const MATCHING = 'FROM products WHERE strpos(lower(name), lower($1)) > 0';

/** The query behind a product's page. */
export const FIND_PRODUCT = `SELECT ${PRODUCT} FROM products WHERE id = $1::bigint`;

/** The SQL for products. Ids are sent as bigint, so that one past the column's range is missing and not an error. */
@Injectable()
export class ProductsRepository {
  constructor(private readonly database: Database) {}

  async find(id: number): Promise<Product | undefined> {
    return (await this.database.query<Product>(FIND_PRODUCT, [id]))[0];
  }

  async page({ page, pageSize, search }: ListProductsDto): Promise<ProductPage> {
    const range = [pageSize, (page - 1) * pageSize];
    const [items, [count]] = await Promise.all([
      this.database.query<Product>(`SELECT ${PRODUCT} ${MATCHING} ORDER BY id LIMIT $2 OFFSET $3`, [search, ...range]),
      this.database.query<{ total: number }>(`SELECT count(*)::integer AS total ${MATCHING}`, [search]),
    ]);
    return { items, total: count?.total ?? 0, page, pageSize };
  }

  findMany(ids: number[]): Promise<Product[]> {
    return this.database.query(`SELECT ${PRODUCT} FROM products WHERE id = ANY($1::bigint[])`, [ids]);
  }

  bestsellers(count: number): Promise<Product[]> {
    return this.database.query(`SELECT ${PRODUCT} FROM products ORDER BY sold DESC, id LIMIT $1`, [count]);
  }

  async idsAfter(id: number, count: number): Promise<number[]> {
    const text = 'SELECT id FROM products WHERE id > $1 ORDER BY id LIMIT $2';
    return (await this.database.query<{ id: number }>(text, [id, count])).map((row) => row.id);
  }

  async insert({ name, description = '', priceCents }: CreateProductDto): Promise<Product> {
    const text = `INSERT INTO products (name, description, price_cents) VALUES ($1, $2, $3) RETURNING ${PRODUCT}`;
    return (await this.database.query<Product>(text, [name, description, priceCents]))[0] as Product;
  }

  async update(id: number, { name, description, priceCents }: UpdateProductDto): Promise<Product | undefined> {
    const text = `
      UPDATE products
      SET name = coalesce($2, name), description = coalesce($3, description),
          price_cents = coalesce($4, price_cents), updated_at = now()
      WHERE id = $1::bigint RETURNING ${PRODUCT}`;
    return (await this.database.query<Product>(text, [id, name, description, priceCents]))[0];
  }

  /** Whether there was such a product. */
  async delete(id: number): Promise<boolean> {
    return (await this.database.query('DELETE FROM products WHERE id = $1::bigint RETURNING id', [id])).length > 0;
  }
}
