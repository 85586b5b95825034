import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { getPrismaClient } from '@prisma/client/runtime/client';
import { DATABASE_URL, type Library } from '../library.js';

const require = createRequire(import.meta.url);
const COMPILER = '@prisma/client/runtime/query_compiler_bg.postgresql';
const FIELDS = { id: 'Int', name: 'String', price: 'Int', weight: 'Decimal', added: 'DateTime' };
const SCHEMA = `
datasource db {
  provider = "postgresql"
  url      = env("DATABASE_URL")
}
model Product {
  id     Int      @id
  name   String
  price  Int
  weight Decimal
  added  DateTime @db.Timestamptz
  @@map("products")
}`;

/** What `prisma generate` writes for `engineType = "client"`. That command downloads an engine, from outside npm. */
const PrismaClient = getPrismaClient({
  clientVersion: require('@prisma/client/package.json').version,
  generator: { config: { engineType: 'client' }, previewFeatures: [] },
  activeProvider: 'postgresql',
  datasourceNames: ['db'],
  inlineDatasources: { db: { url: { fromEnvVar: 'DATABASE_URL', value: null } } },
  inlineSchema: SCHEMA,
  dirname: '',
  relativePath: '',
  runtimeDataModel: {
    models: {
      Product: {
        dbName: 'products',
        fields: Object.entries(FIELDS).map(([name, type]) => ({ name, type, kind: 'scalar' })),
      },
    },
    enums: {},
    types: {},
  },
  compilerWasm: {
    getRuntime: async () => require(`${COMPILER}.js`),
    getQueryCompilerWasmModule: async () =>
      new (globalThis as any).WebAssembly.Module(Buffer.from(require(`${COMPILER}.wasm-base64.js`).wasm, 'base64')),
  },
} as never);

/** Prisma 6, through its adapter for `pg`. */
export async function connect(): Promise<Library> {
  const prisma: any = new PrismaClient({
    adapter: new PrismaPg({ connectionString: DATABASE_URL }),
    transactionOptions: { maxWait: 30_000, timeout: 30_000 },
  });
  return {
    client: prisma,
    watchedAs: 'Prisma',
    find: (id, tx = prisma) => tx.product.findUnique({ where: { id } }),
    setPrice: (id, price, tx) => tx.product.update({ where: { id }, data: { price } }),
    transaction: (work) => prisma.$transaction(work),
    close: () => prisma.$disconnect(),
  };
}
