import { prismaClient } from '../../support/prisma.js';
import type { SqlClient } from '../client.js';
import { HUGE, ITEM } from './items.js';

const SCHEMA = `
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

/** Prisma on PostgreSQL, through its driver adapter. */
export async function connectPrisma(url: string): Promise<SqlClient> {
  const prisma = prismaClient(url, SCHEMA, { Item: { fields, dbName: 'items' } });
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
