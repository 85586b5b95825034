import { EntitySchema, MikroORM } from '@mikro-orm/postgresql';
import { POOL_SIZE, type Stack } from './stack.js';

export async function connectMikroOrm(url: string): Promise<Stack> {
  class Author {}
  class Book {}
  const [id, text] = [{ type: 'number', primary: true }, { type: 'string' }];
  const entities = [
    new EntitySchema<any>({
      class: Author,
      tableName: 'authors',
      properties: { id, name: text, books: { kind: '1:m', entity: () => Book, mappedBy: 'author' } },
    } as any),
    new EntitySchema<any>({
      class: Book,
      tableName: 'books',
      properties: { id, title: text, author: { kind: 'm:1', entity: () => Author, inversedBy: 'books' } },
    } as any),
  ];
  const pool = { min: 0, max: POOL_SIZE };
  const orm = await MikroORM.init({ clientUrl: url, entities, pool, dataloader: true, allowGlobalContext: true });
  // All callers share it, as those of one request do.
  const em: any = orm.em;
  const populate = ['books'];
  return {
    client: orm,
    reads: {
      'the joined strategy': (id) => em.findOne(Author, id, { populate, strategy: 'joined' }),
      'the select-in strategy': (id) => em.findOne(Author, id, { populate, strategy: 'select-in' }),
      async 'its dataloaders'(id) {
        const author = await em.getReference(Author, id, { wrapped: true }).load();
        return author?.books && { name: author.name, books: await author.books.loadItems() };
      },
      'a page of a join': async (id) =>
        (await em.find(Author, {}, { populate, strategy: 'joined', orderBy: { id: 1 }, offset: id - 1, limit: 1 }))[0],
    },
    async rename(id, name, manager = em.fork()) {
      (await manager.findOne(Author, id)).name = name;
      await manager.flush();
    },
    transaction: (work) => em.fork().transactional(async (manager: object) => work(manager)),
    close: () => orm.close(),
  };
}
