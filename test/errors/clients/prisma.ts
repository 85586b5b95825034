import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { getPrismaClient } from '@prisma/client/runtime/client';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM } from './items.js';

const require = createRequire(import.meta.url);
const COMPILER = '@prisma/client/runtime/query_compiler_fast_bg.postgresql';

const SCHEMA = `
datasource db {
  provider = "postgresql"
}
model Item {
  id    Int    @id
  token String @db.Uuid
  name  String @db.VarChar(10)
  @@map("items")
}`;

const fields = Object.entries({ id: 'Int', token: 'String', name: 'String' }).map(([name, type]) => ({
  name,
  type,
  kind: 'scalar',
}));

// What `prisma generate` writes, less the graph that lets queries share a plan. Installing that command downloads an engine.
const PrismaClient = getPrismaClient({
  previewFeatures: [],
  clientVersion: require('@prisma/client/package.json').version,
  engineVersion: '',
  activeProvider: 'postgresql',
  inlineSchema: SCHEMA,
  runtimeDataModel: { models: { Item: { fields, dbName: 'items' } }, enums: {}, types: {} } as never,
  parameterizationSchema: { strings: [], graph: 'AAAA' },
  compilerWasm: {
    getRuntime: async () => require(`${COMPILER}.js`),
    getQueryCompilerWasmModule: async () =>
      new (globalThis as any).WebAssembly.Module(Buffer.from(require(`${COMPILER}.wasm-base64.js`).wasm, 'base64')),
    importName: './query_compiler_fast_bg.js',
  },
});

/** Prisma on PostgreSQL, through its driver adapter. */
export async function connectPrisma(url: string): Promise<SqlClient> {
  const prisma: any = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
  const { item } = prisma;
  return {
    find: (id) => item.findUniqueOrThrow({ where: { id: Number(id) } }),
    missing: {
      findUniqueOrThrow: (id) => item.findUniqueOrThrow({ where: { id } }),
      findFirstOrThrow: (id) => item.findFirstOrThrow({ where: { id } }),
    },
    mistakes: {
      'wrong type': () => item.findUnique({ where: { id: 'x' } }),
      'out of range': () => item.findUnique({ where: { id: HUGE } }),
      'beyond 64 bits': () => item.findUnique({ where: { id: 1e30 } }),
      uuid: () => item.findFirst({ where: { token: 'x' } }),
      'zero byte': () => item.findFirst({ where: { name: 'a\0' } }),
      page: () => item.findMany({ skip: -1 }),
      'too long': () => item.create({ data: { ...ITEM, id: 3, name: 'x'.repeat(11) } }),
      duplicate: () => item.create({ data: ITEM }),
    },
    query: (sql) => prisma.$executeRawUnsafe(sql),
    close: () => prisma.$disconnect(),
  };
}
