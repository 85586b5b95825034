// Runs the example of docs/orms.md and its like for each other ORM, which the app has compiled into examples/.
import assert from 'node:assert/strict';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule } from 'nestjs-cache-guard';
import pg from 'pg';
import { connect, DATABASE_URL, REDIS_URL } from './library.js';

/** An example, and the client that its service is given. */
interface Guide {
  file: string;
  table: 'product' | 'products';
  /** A missing row is `undefined`, not an error. */
  neverThrows?: boolean;
  open(example: any): Promise<{ client: object; close(): Promise<unknown> }>;
}

/** By the name of the library's adapter. Each imports its ORM late, since no app has all of them. */
export const GUIDES: Record<string, Guide> = {
  typeorm: {
    file: 'typeorm',
    table: 'product',
    async open({ Product }) {
      const { DataSource } = await import('typeorm');
      const source = await new DataSource({ type: 'postgres', url: DATABASE_URL, entities: [Product] }).initialize();
      return { client: source, close: () => source.destroy() };
    },
  },
  'mikro-orm': {
    file: 'mikro-orm',
    table: 'product',
    async open({ ProductSchema }) {
      const { MikroORM } = await import('@mikro-orm/postgresql');
      const orm = await MikroORM.init({ clientUrl: DATABASE_URL, entities: [ProductSchema], allowGlobalContext: true });
      return { client: orm.em, close: () => orm.close() };
    },
  },
  drizzle: { file: 'drizzle', table: 'products', neverThrows: true, open: () => connect('drizzle') },
  prisma6: { file: 'prisma6', table: 'products', open: () => connect('prisma6') },
  prisma8: {
    file: 'prisma8',
    table: 'products',
    async open({ contract }) {
      const { default: postgres } = await import('@prisma/orm-postgres/runtime');
      const db = postgres({ contract, url: DATABASE_URL, verifyContractSignature: false });
      return { client: db, close: () => db.close() };
    },
  },
};

// The example for Prisma only declares this class, and its decorator's metadata names it.
Object.assign(globalThis, { PrismaService: Object });

/** The guide's service caches a row and its absence, and its writes evict. `first` and `second` cost 10. */
export async function runGuide(guide: Guide, first: number, second: number): Promise<void> {
  const example = await import(`./examples/${guide.file}.js`);
  const { client, close } = await guide.open(example);

  @Module({
    imports: [CacheGuardModule.forRoot({ namespace: `guide-${guide.file}`, redis: REDIS_URL, redisTimeout: '10s' })],
    providers: [{ provide: 'PRODUCTS', useFactory: () => new example.ProductsService(client) }],
  })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const admin = new pg.Pool({ connectionString: DATABASE_URL });
  try {
    await admin.query('DROP TABLE IF EXISTS product; CREATE TABLE product AS SELECT id, price FROM products');
    const service = app.get('PRODUCTS');
    const prices = async () => [(await service.findOne(first)).price, (await service.findOne(second)).price];
    const assertMissing = async () =>
      guide.neverThrows
        ? assert.equal(await service.findOne(-first), undefined)
        : assert.rejects(service.findOne(-first));

    assert.deepEqual(await prices(), [10, 10]);
    await assertMissing();
    await admin.query(`UPDATE ${guide.table} SET price = 7 WHERE id IN (${first}, ${second})`);
    await admin.query(`INSERT INTO ${guide.table} (id, price) VALUES (${-first}, 1)`);
    assert.deepEqual(await prices(), [10, 10]);
    await assertMissing();

    if (service.discountPair) await service.discountPair(first, second);
    else for (const id of [first, second]) await service.reprice(id, 5);
    assert.deepEqual(await prices(), [5, 5]);
  } finally {
    await app.close();
    await Promise.all([close(), admin.end()]);
  }
}
