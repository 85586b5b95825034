import { expect } from '@jest/globals';
import { Collection, EntitySchema, MikroORM, Reference, RequestContext, wrap } from '@mikro-orm/postgresql';
import { JOINED, SECRET, type Stack } from '../stack.js';

/** Each call has classes of its own, as each process would. */
export async function initMikroOrm(url: string, options: object = {}) {
  class Address {}
  class Author {
    declare name: string;

    get initial() {
      return this.name[0];
    }
  }
  class Book {}
  class Tag {}
  const id = { type: 'number', primary: true };
  const text = { type: 'string' };
  const entities = [
    new EntitySchema<any>({ class: Address, embeddable: true, properties: { city: text } }),
    new EntitySchema<any>({
      class: Author,
      tableName: 'authors',
      properties: {
        id,
        name: text,
        password: { ...text, hidden: true },
        joined: { type: 'Date' },
        settings: { type: 'json' },
        bio: { ...text, lazy: true, ref: true },
        address: { kind: 'embedded', entity: () => Address },
        books: { kind: '1:m', entity: () => Book, mappedBy: 'author', orderBy: { id: 'asc' } },
      },
    } as any),
    new EntitySchema<any>({
      class: Book,
      tableName: 'books',
      properties: {
        id,
        title: text,
        author: { kind: 'm:1', entity: () => Author, ref: true, inversedBy: 'books' },
        tags: {
          kind: 'm:n',
          entity: () => Tag,
          pivotTable: 'books_tags',
          joinColumn: 'book_id',
          inverseJoinColumn: 'tag_id',
        },
      },
    } as any),
    new EntitySchema<any>({ class: Tag, tableName: 'tags', properties: { id, label: text } }),
  ];
  const orm = await MikroORM.init({ clientUrl: url, entities, allowGlobalContext: false, ...options });
  const em: any = orm.em;
  const inRequest = <T>(work: () => Promise<T>): Promise<T> => RequestContext.create(em, work);
  return { orm, em, inRequest, Address, Author, Book, Tag };
}

export async function connectMikroOrm(url: string): Promise<Stack> {
  const { orm, em, inRequest, Address, Author, Book } = await initMikroOrm(url);
  const rename = (author: any, name: string) => em.fork().persist(Object.assign(author, { name })).flush();
  return {
    client: orm,
    cases: {
      'a collection': {
        load: () => em.fork().findOne(Author, 1, { populate: ['books.tags', 'bio'] }),
        check(author) {
          const { books, address } = author;
          expect([author instanceof Author, books instanceof Collection, address instanceof Address]).not.toContain(
            false,
          );
          expect([author.initial, author.password, +author.joined, author.bio.$]).toEqual([
            'A',
            SECRET,
            +JOINED,
            'Long',
          ]);
          expect([books.getIdentifiers(), books.isDirty(), books[0].tags[0].label]).toEqual([[1, 2], false, 'new']);
          expect(books[1].author.unwrap()).toBe(author);
          expect(wrap(author).isTouched()).toBe(false);
        },
        change: (author) => author.books[0].tags.removeAll(),
        rename,
      },
      references: {
        load: () => em.fork().find(Book, {}, { populate: ['author'], orderBy: { id: 'asc' } }),
        check([first, second]) {
          expect(first.author).toBeInstanceOf(Reference);
          expect([first.author.id, first.author.isInitialized(), first.author.$.initial]).toEqual([1, true, 'A']);
          expect(second.author.unwrap()).toBe(first.author.unwrap());
        },
        change: ([book]) => (book.author.$.address.city = 'changed'),
        rename: ([book], name) => rename(book.author.unwrap(), name),
      },
      'relations that are not loaded': {
        load: () => em.fork().findOne(Book, 1),
        check: (book) =>
          inRequest(async () => {
            expect([book.author.isInitialized(), book.tags.isInitialized()]).toEqual([false, false]);
            expect(await book.author.load()).toBe(book.author.$);
            expect([book.author.$.name, await book.author.$.bio.load()]).toEqual(['Ann', 'Long']);
            expect((await book.tags.loadItems()).map((tag: any) => tag.label)).toEqual(['new']);
          }),
        change: (book) => (book.title = 'changed'),
      },
      'some fields': {
        load: () => em.fork().findOne(Author, 1, { fields: ['name', 'books.title'] }),
        check: (author) => expect([author.password, author.books[1].title]).toEqual([undefined, 'Second']),
        change: (author) => (author.books[0].title = 'changed'),
        rename,
      },
    },
    close: () => orm.close(),
  };
}
