import type { KnownType } from 'nestjs-cache-guard';

/** One kind of value that a loader may return. */
export interface ValueCase {
  load(): Promise<any>;
  /** Asserts how the value behaves. It must hold for the loader's own result too. */
  check(value: any): unknown;
  /** Changes the value in place, deeply. */
  change(value: any): unknown;
  /** Gives the first author this name through the value, as an app would. */
  rename?(value: any, name: string): Promise<unknown>;
}

/** One app's connection through a database library. */
export interface Stack {
  /** What the app provides. */
  client: object;
  /** The classes that no ORM knows of. */
  types?: KnownType[];
  cases: Record<string, ValueCase>;
  close(): Promise<unknown>;
}

/** It must never reach a response. */
export const SECRET = 'hunter2';
export const JOINED = new Date(1e12);
export const PRICE = '0.1000000000000000000001';

/** Makes the tables and their rows anew. */
export const RESET = `
  DROP TABLE IF EXISTS books_tags, tags, books, authors;
  CREATE TABLE authors (id int PRIMARY KEY, name text, password text, joined timestamptz, address_city text, bio text);
  CREATE TABLE books (id int PRIMARY KEY, title text, price numeric, draft boolean, author_id int REFERENCES authors);
  CREATE TABLE tags (id int PRIMARY KEY, label text);
  CREATE TABLE books_tags (book_id int REFERENCES books, tag_id int REFERENCES tags);
  INSERT INTO authors VALUES (1, 'Ann', '${SECRET}', '${JOINED.toISOString()}', 'Oslo', 'Long');
  ALTER TABLE authors ADD settings jsonb DEFAULT '{"sizes": []}';
  INSERT INTO books VALUES (1, 'First', ${PRICE}, false, 1), (2, 'Second', 5, true, 1);
  ALTER TABLE books ADD stock int DEFAULT 10;
  INSERT INTO tags VALUES (1, 'new'), (2, 'old');
  INSERT INTO books_tags VALUES (1, 1);`;
