import { PrismaPg } from '@prisma/adapter-pg';
import { prismaClass, relatedModel } from '../../support/prisma.js';
import { POOL_SIZE, type Stack } from './stack.js';

const SCHEMA = `
model Author {
  id    Int    @id
  name  String
  books Book[]
  @@map("authors")
}
model Book {
  id        Int    @id
  title     String
  author_id Int
  author    Author @relation(fields: [author_id], references: [id])
  @@map("books")
}`;

export const PrismaClient = prismaClass(SCHEMA, {
  Author: relatedModel('authors', { id: 'Int', name: 'String' }, 'books', 'Book'),
  Book: relatedModel('books', { id: 'Int', title: 'String', author_id: 'Int' }, 'author', 'Author'),
});

export async function connectPrisma(url: string, provided: 'plain' | 'extended' | 'none' = 'plain'): Promise<Stack> {
  const base: any = new PrismaClient({ adapter: new PrismaPg({ connectionString: url, max: POOL_SIZE }) });
  const extension = { query: { $allOperations: async ({ args, query }: any) => query(args) } };
  const prisma = provided === 'extended' ? base.$extends(extension) : base;
  const include = { books: true };
  return {
    client: provided === 'none' ? undefined : prisma,
    reads: {
      findUnique: (id) => prisma.author.findUnique({ where: { id }, include }),
      async 'findUnique and then another statement'(id) {
        const author = await prisma.author.findUnique({ where: { id } });
        return author && { ...author, books: await prisma.book.findMany({ where: { author_id: id } }) };
      },
      ...(provided === 'plain' && {
        'a page': async (id) =>
          (await prisma.author.findMany({ include, orderBy: { id: 'asc' }, skip: id - 1, take: 1 }))[0],
      }),
    },
    rename: (id, name, client = prisma) => client.author.update({ where: { id }, data: { name } }),
    transaction: (work) => prisma.$transaction(async (client: object) => work(client)),
    close: () => base.$disconnect(),
  };
}
