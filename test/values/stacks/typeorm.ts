import { expect } from '@jest/globals';
import { Exclude } from 'class-transformer';
import { Decimal } from 'decimal.js';
import { DataSource, EntitySchema } from 'typeorm';
import { JOINED, PRICE, type Stack } from '../stack.js';

// Declared fields leave no trace in a class, so only the DataSource can tell of them.
class Address {
  declare city: string;
}

export class Author {
  declare name: string;
  declare books: Promise<Book[]>;

  get initial() {
    return this.name[0];
  }
}
Exclude()(Author.prototype, 'password');

export class Book {
  declare title: string;
  declare author: Author;
}
// class-transformer cannot copy a Decimal.
Exclude()(Book.prototype, 'price');

const id = { type: Number, primary: true };
const decimals = { to: String, from: (text: string) => new Decimal(text) };

export function dataSource(url: string): Promise<DataSource> {
  const address = new EntitySchema({
    name: 'Address',
    target: Address,
    columns: { city: { type: String, name: 'address_city' } },
  });
  const author = new EntitySchema<any>({
    name: 'Author',
    target: Author,
    tableName: 'authors',
    columns: { id, name: { type: String }, password: { type: String }, joined: { type: 'timestamptz' } },
    embeddeds: { address: { schema: address, prefix: false } },
    relations: { books: { type: 'one-to-many', target: 'Book', inverseSide: 'author', lazy: true } },
  });
  const book = new EntitySchema<any>({
    name: 'Book',
    target: Book,
    tableName: 'books',
    columns: { id, title: { type: String }, price: { type: 'numeric', transformer: decimals } },
    relations: { author: { type: 'many-to-one', target: 'Author', joinColumn: { name: 'author_id' } } },
  });
  return new DataSource({ type: 'postgres', url, entities: [author, book], installExtensions: false }).initialize();
}

export async function connectTypeOrm(url: string): Promise<Stack> {
  const source = await dataSource(url);
  const { manager } = source;
  const findAuthor = () => manager.findOneByOrFail(Author, {});
  async function checkAuthor(author: any): Promise<void> {
    expect(author).toBeInstanceOf(Author);
    expect([author.initial, author.address.city, +author.joined]).toEqual(['A', 'Oslo', +JOINED]);
    expect((await author.books).map((book: unknown) => book instanceof Book)).toEqual([true, true]);
  }
  return {
    client: source,
    types: [Decimal],
    cases: {
      'an entity': {
        load: () => manager.findOneOrFail(Book, { where: { title: 'First' }, relations: { author: true } }),
        async check(book) {
          expect([book instanceof Book, book.price instanceof Decimal, book.price.toFixed()]).toEqual([
            true,
            true,
            PRICE,
          ]);
          await checkAuthor(book.author);
        },
        change: (book) => (book.author.address.city = 'changed'),
        rename: (book, name) => manager.save(Object.assign(book.author, { name })),
      },
      'an awaited lazy relation': {
        async load() {
          const author = await findAuthor();
          (await author.books).sort((a, b) => a.title.localeCompare(b.title))[0]!.title = 'First, as it was loaded';
          return author;
        },
        async check(author) {
          await checkAuthor(author);
          expect((await author.books)[0].title).toBe('First, as it was loaded');
        },
        change: async (author) => (await author.books).pop(),
        rename: (author, name) => manager.save(Object.assign(author, { name })),
      },
      'a lazy relation that was not awaited': {
        load: findAuthor,
        check: checkAuthor,
        change: (author) => (author.name = 'changed'),
      },
    },
    close: () => source.destroy(),
  };
}
