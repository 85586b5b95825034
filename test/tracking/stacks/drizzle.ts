import { eq, relations } from 'drizzle-orm';
import { drizzle as onPg } from 'drizzle-orm/node-postgres';
import { integer, pgTable, text } from 'drizzle-orm/pg-core';
import { drizzle as onPostgresJs } from 'drizzle-orm/postgres-js';
import pg from 'pg';
import postgres from 'postgres';
import { fromJoin, POOL_SIZE, type Stack } from './stack.js';

const authors = pgTable('authors', { id: integer().primaryKey(), name: text().notNull() });
const books = pgTable('books', { id: integer().primaryKey(), title: text().notNull(), author_id: integer() });
const schema = {
  authors,
  books,
  ofAuthors: relations(authors, ({ many }) => ({ books: many(books) })),
  ofBooks: relations(books, ({ one }) => ({
    author: one(authors, { fields: [books.author_id], references: [authors.id] }),
  })),
};

export async function connectDrizzle(url: string, driver: 'pg' | 'postgres' = 'pg'): Promise<Stack> {
  const db: any =
    driver === 'pg'
      ? onPg(new pg.Pool({ connectionString: url, max: POOL_SIZE }), { schema })
      : onPostgresJs(postgres(url, { max: POOL_SIZE }), { schema });
  const join = () =>
    db
      .select({ name: authors.name, title: books.title })
      .from(authors)
      .leftJoin(books, eq(books.author_id, authors.id));
  return {
    client: db,
    reads: {
      'a relational query': (id) => db.query.authors.findFirst({ where: eq(authors.id, id), with: { books: true } }),
      'a join': async (id) => fromJoin(await join().where(eq(authors.id, id))),
      'a page': (id) => db.query.authors.findFirst({ with: { books: true }, orderBy: authors.id, offset: id - 1 }),
    },
    rename: (id, name, tx = db) => tx.update(authors).set({ name }).where(eq(authors.id, id)),
    transaction: (work) => db.transaction(async (tx: object) => work(tx)),
    close: () => db.$client.end(),
  };
}
