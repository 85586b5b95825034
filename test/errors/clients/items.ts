/** The one row that exists. */
export const ITEM = { id: 1, token: '00000000-0000-4000-8000-000000000001', name: 'first' };

/** A row of the table `items`. */
export type Item = typeof ITEM;

/** Statements that make the table, on PostgreSQL and on MariaDB. */
export const CREATE_ITEMS = [
  'CREATE TABLE items (id integer PRIMARY KEY, token uuid NOT NULL, name varchar(10) NOT NULL)',
  `INSERT INTO items VALUES (${ITEM.id}, '${ITEM.token}', '${ITEM.name}')`,
];

/** Too large for an `integer`. */
export const HUGE = 99_999_999_999;
