import { EntitySchema, MikroORM, RequestContext } from '@mikro-orm/postgresql';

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
        stock: { type: 'number' },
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
