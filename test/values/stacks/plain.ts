import { expect } from '@jest/globals';
import { drizzle } from 'drizzle-orm/node-postgres';
import { integer, numeric, pgTable, text } from 'drizzle-orm/pg-core';
import knex from 'knex';
import moment from 'moment';
import pg from 'pg';
import { JOINED, PRICE, type Stack } from '../stack.js';

const books = pgTable('books', { id: integer().primaryKey(), title: text(), price: numeric() });

export async function connectDrizzle(url: string): Promise<Stack> {
  const pool = new pg.Pool({ connectionString: url });
  const db = drizzle(pool);
  return {
    client: db,
    cases: {
      rows: {
        load: async () => db.select().from(books).orderBy(books.id),
        check: (rows) => expect(rows[0]).toEqual({ id: 1, title: 'First', price: PRICE }),
        change: (rows) => (rows[0].title = 'changed'),
      },
    },
    close: () => pool.end(),
  };
}

export async function connectKnex(url: string): Promise<Stack> {
  const db = knex({ client: 'pg', connection: url });
  const author = async () => db('authors').first('name', 'joined');
  return {
    client: db,
    types: [moment, moment.duration().constructor],
    cases: {
      rows: {
        load: author,
        check: (row) => expect(row).toEqual({ name: 'Ann', joined: JOINED }),
        change: (row) => row.joined.setTime(0),
      },
      moments: {
        async load() {
          const { name, joined } = await author();
          return { name, joined: moment(joined).utcOffset(120), term: moment.duration({ months: 1, hours: 2 }) };
        },
        check({ joined, term }) {
          expect(moment.isMoment(joined) && moment.isDuration(term)).toBe(true);
          expect(joined.clone().add(term).format('LL HH:mm Z')).toBe('October 9, 2001 05:46 +02:00');
        },
        change: ({ joined }) => joined.add(1, 'day'),
      },
    },
    close: () => db.destroy(),
  };
}
