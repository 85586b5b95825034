import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { getPrismaClient } from '@prisma/client/runtime/client';

const require = createRequire(import.meta.url);
const COMPILER = '@prisma/client/runtime/query_compiler_fast_bg.postgresql';

/** A PrismaClient class for PostgreSQL and these models: as the schema's text, and as the generator lists them. */
export function prismaClass(schema: string, models: object): new (options: object) => object {
  // What `prisma generate` writes, less the graph that lets queries share a plan. Installing that command downloads an engine.
  return getPrismaClient({
    previewFeatures: [],
    clientVersion: require('@prisma/client/package.json').version,
    engineVersion: '',
    activeProvider: 'postgresql',
    inlineSchema: `datasource db {\n  provider = "postgresql"\n}\n${schema}`,
    runtimeDataModel: { models, enums: {}, types: {} } as never,
    parameterizationSchema: { strings: [], graph: 'AAAA' },
    compilerWasm: {
      getRuntime: async () => require(`${COMPILER}.js`),
      getQueryCompilerWasmModule: async () =>
        new (globalThis as any).WebAssembly.Module(Buffer.from(require(`${COMPILER}.wasm-base64.js`).wasm, 'base64')),
      importName: './query_compiler_fast_bg.js',
    },
  });
}

/** A client of that class. */
export function prismaClient(url: string, schema: string, models: object): any {
  return new (prismaClass(schema, models))({ adapter: new PrismaPg({ connectionString: url }) });
}

/** An author or a book as the generator lists it: its table, its scalar fields, and the field that leads to the other. */
export const relatedModel = (dbName: string, scalars: Record<string, string>, name: string, type: string) => ({
  dbName,
  fields: [
    ...Object.entries(scalars).map(([name, type]) => ({ name, type, kind: 'scalar' })),
    { name, type, kind: 'object', relationName: 'AuthorToBook' },
  ],
});
