import knex from 'knex';
import { Kysely, PostgresDialect } from 'kysely';
import { jsonArrayFrom } from 'kysely/helpers/postgres';
import pg from 'pg';
import { fromJoin, POOL_SIZE, type Stack } from './stack.js';

export async function connectKnex(url: string): Promise<Stack> {
  const db = knex({ client: 'pg', connection: url, pool: { min: 0, max: POOL_SIZE } });
  return {
    client: db,
    reads: {
      'a join': async (id) =>
        fromJoin(await db('authors').leftJoin('books', 'author_id', 'authors.id').where('authors.id', id)),
      'a transaction of its own': (id) =>
        db.transaction(async (trx) => {
          const author = await trx('authors').where({ id }).first();
          return author && { ...author, books: await trx('books').whereIn('author_id', [id]) };
        }),
    },
    rename: (id, name, trx = db) => trx('authors').where({ id }).update({ name }),
    transaction: (work) => db.transaction(async (trx) => work(trx)),
    close: () => db.destroy(),
  };
}

export async function connectKysely(url: string): Promise<Stack> {
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
  const db = new Kysely<any>({ dialect: new PostgresDialect({ pool }) });
  const booksOf = (outer: any) =>
    jsonArrayFrom(outer.selectFrom('books').select('title').whereRef('author_id', '=', 'authors.id')).as('books');
  const withBooks = db.selectFrom('authors').select((outer) => ['id', 'name', booksOf(outer)]);
  return {
    client: db,
    reads: {
      jsonArrayFrom: (id): any => withBooks.where('id', '=', id).executeTakeFirst(),
      'a WITH': async (id) =>
        fromJoin(
          await db
            .with('found', (inner) => inner.selectFrom('authors').selectAll().where('id', '=', id))
            .selectFrom('found')
            .leftJoin('books', 'author_id', 'found.id')
            .select(['name', 'title'])
            .execute(),
        ),
    },
    rename: (id, name, trx = db) => trx.updateTable('authors').set({ name }).where('id', '=', id).execute(),
    transaction: (work) => db.transaction().execute(async (trx) => work(trx)),
    close: () => db.destroy(),
  };
}
