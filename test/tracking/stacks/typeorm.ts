import { DataSource, EntitySchema } from 'typeorm';
import { POOL_SIZE, type Stack } from './stack.js';

function entities(lazy: boolean) {
  class Author {}
  class Book {}
  const id = { type: 'int', primary: true } as const;
  return [
    new EntitySchema<any>({
      name: 'Author',
      target: Author,
      tableName: 'authors',
      columns: { id, name: { type: 'text' } },
      relations: { books: { type: 'one-to-many', target: () => Book, inverseSide: 'author', lazy } },
    }),
    new EntitySchema<any>({
      name: 'Book',
      target: Book,
      tableName: 'books',
      columns: { id, title: { type: 'text' } },
      relations: { author: { type: 'many-to-one', target: () => Author, joinColumn: { name: 'author_id' } } },
    }),
  ];
}

export async function connectTypeOrm(url: string, lazy = false): Promise<Stack> {
  const source = new DataSource({ type: 'postgres', url, entities: entities(lazy), poolSize: POOL_SIZE });
  await source.initialize();
  const authors = source.getRepository<any>('Author');
  const relations = { books: true };
  const eagerReads: Stack['reads'] = {
    'a join': (id) => authors.findOne({ where: { id }, relations }),
    'the query strategy': (id) => authors.findOne({ where: { id }, relations, relationLoadStrategy: 'query' }),
    'a page of a join': async (id) =>
      (await authors.findAndCount({ relations, order: { id: 'ASC' }, skip: id - 1, take: 1 }))[0][0],
  };
  const readLazily = async (id: number) => {
    const author = await authors.findOneBy({ id });
    return author && { name: author.name, books: await author.books };
  };
  return {
    client: source,
    reads: lazy ? { 'a lazy relation': readLazily } : eagerReads,
    rename: (id, name, manager = source.manager) => manager.save('Author', { id, name }),
    transaction: (work) => source.transaction(async (manager) => work(manager)),
    close: () => source.destroy(),
  };
}
