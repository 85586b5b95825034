import { expect } from '@jest/globals';
import { Decimal } from '@prisma/client/runtime/client';
import { prismaClient, relatedModel } from '../../support/prisma.js';
import { JOINED, PRICE, type Stack } from '../stack.js';

const SCHEMA = `
model Author {
  id       Int      @id
  name     String
  password String
  joined   DateTime @db.Timestamptz
  books    Book[]
  @@map("authors")
}
model Book {
  id        Int     @id
  title     String
  price     Decimal
  author_id Int
  author    Author  @relation(fields: [author_id], references: [id])
  @@map("books")
}`;

const MODELS = {
  Author: relatedModel(
    'authors',
    { id: 'Int', name: 'String', password: 'String', joined: 'DateTime' },
    'books',
    'Book',
  ),
  Book: relatedModel('books', { id: 'Int', title: 'String', price: 'Decimal', author_id: 'Int' }, 'author', 'Author'),
};

/** A client with computed fields. `greet` is a method. */
export function extendedPrisma(url: string): any {
  return prismaClient(url, SCHEMA, MODELS).$extends({
    result: {
      author: {
        strength: { needs: { password: true }, compute: ({ password }: any) => password.length },
        greet: { needs: { name: true }, compute: (author: any) => () => `Hello, ${author.name}` },
      },
      book: { doubled: { needs: { price: true }, compute: ({ price }: any) => price.plus(price) } },
    },
  });
}

export async function connectPrisma(url: string): Promise<Stack> {
  const prisma = extendedPrisma(url);
  return {
    client: prisma,
    cases: {
      'a Decimal': {
        load: async () => prisma.$parent.book.findUnique({ where: { id: 1 } }),
        check({ price }) {
          expect(price).toBeInstanceOf(Decimal);
          expect([price.toFixed(), price.times(10).toFixed(2)]).toEqual([PRICE, '1.00']);
        },
        change: ({ price }) => (price.s = -1),
      },
      '$extends results': {
        load: async () =>
          prisma.author.findMany({
            omit: { password: true, greet: true },
            include: { books: { orderBy: { id: 'asc' } } },
          }),
        check([author]) {
          expect([author.strength, author.password, +author.joined]).toEqual([7, undefined, +JOINED]);
          expect(author.books[1].doubled.equals(10)).toBe(true);
        },
        change: ([author]) => (author.books[0].title = 'changed'),
      },
    },
    close: () => prisma.$disconnect(),
  };
}
