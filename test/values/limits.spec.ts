import { describe, expect } from '@jest/globals';
import mongoose from 'mongoose';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { startApp } from './app.js';
import { withDatabase } from './database.js';
import { initMikroOrm } from './stacks/mikro-orm.js';
import { defineModels, idOf } from './stacks/mongoose.js';
import { extendedPrisma } from './stacks/prisma.js';
import { Author, dataSource } from './stacks/typeorm.js';

const database = withDatabase();
const scenario = withSharedRedis(undefined, { concurrent: false });

/** The value is returned but not stored, the log says why, and the cured one is stored. */
async function expectCure(fleet: Fleet, client: object, refused: unknown, message: RegExp, cure: () => unknown) {
  const { cache, logs } = await startApp(fleet, { client });
  expect(await cache.getOrLoad('value', () => refused)).toBe(refused);
  expect(await cache.get('value')).toBeUndefined();
  expect(logs.at(-1)).toMatch(message);
  const cured = await cure();
  await cache.getOrLoad('value', () => cured);
  expect(JSON.stringify(await cache.get('value'))).toBe(JSON.stringify(cured));
}

describe('what cannot be kept, and its cure', () => {
  async function typeOrm(fleet: Fleet) {
    const source = await dataSource(database.url);
    fleet.atEnd(() => source.destroy());
    return { source, author: await source.manager.findOneByOrFail(Author, {}) };
  }

  scenario('a lazy relation that is still loading', async (fleet) => {
    const { source, author } = await typeOrm(fleet);
    let finish!: (books: never[]) => void;
    author.books = new Promise((resolve) => (finish = resolve));
    await expectCure(
      fleet,
      source,
      author,
      /is a promise: await it/,
      async () => (finish([]), await author.books, author),
    );
  });

  scenario("a lazy relation that would load from another tenant's DataSource", async (fleet) => {
    const [{ source }, { author }] = [await typeOrm(fleet), await typeOrm(fleet)];
    await expectCure(fleet, source, author, /another DataSource: await each/, async () => (await author.books, author));
  });

  scenario("a method that Prisma's $extends computes", async (fleet) => {
    const prisma = extendedPrisma(database.url);
    fleet.atEnd(() => prisma.$disconnect());
    const cure = () => prisma.author.findFirst({ omit: { greet: true } });
    await expectCure(fleet, prisma, await prisma.author.findFirst(), /value\.greet is a function: leave it out/, cure);
  });

  scenario('a Mongoose subdocument or array by itself', async (fleet) => {
    const { connection, Book } = defineModels();
    const { reviews, labels } = Book.hydrate({ _id: idOf(1), labels: ['a'], reviews: [{ _id: idOf(2), stars: 5 }] });
    await expectCure(fleet, connection, reviews[0], /subdocument.*call toObject\(\)/, () => reviews[0].toObject());
    await expectCure(fleet, connection, labels, /is a proxy: copy its data/, () => [...labels]);
  });

  scenario('a Mongoose document whose subdocuments have init hooks', async (fleet) => {
    const connection = mongoose.createConnection();
    const part = new mongoose.Schema({ size: Number }).post('init', (document) => void document.size!++);
    const schema = new mongoose.Schema({ parts: [part] }, { autoCreate: false, autoIndex: false });
    const kit = connection.model('Kit', schema).hydrate({ parts: [{ size: 1 }] });
    await expectCure(fleet, connection, kit, /"init" hooks.*call toObject\(\)/, () => kit.toObject());
  });

  scenario('Mongoose documents that populate each other', async (fleet) => {
    const connection = mongoose.createConnection();
    const friend = { type: mongoose.Schema.Types.ObjectId, ref: 'Person' };
    const Person: any = connection.model(
      'Person',
      new mongoose.Schema({ friend }, { autoCreate: false, autoIndex: false }),
    );
    const [ann, bob] = [new Person(), new Person()];
    ann.friend = bob;
    bob.friend = ann;
    await expectCure(fleet, connection, ann, /break the cycle/, () => (bob.depopulate('friend'), ann));
  });
});

describe('a cached MikroORM entity', () => {
  async function start(fleet: Fleet) {
    const stack = await initMikroOrm(database.url);
    fleet.atEnd(() => stack.orm.close());
    const { cache } = await startApp(fleet, { client: stack.orm });
    const read = (): Promise<any> =>
      cache.getOrLoad('book', () => stack.em.findOne(stack.Book, 1, { populate: ['tags'] }));
    await stack.inRequest(read);
    return { ...stack, read };
  }
  const rows = async (text: string) => (await database.sql.query(text)).rows;

  scenario("is written by the request's flush once it has changed, and only in what changed", async (fleet) => {
    const { em, inRequest, read, Tag } = await start(fleet);
    await database.sql.query('UPDATE books SET author_id = NULL');
    await inRequest(async () => {
      (await read()).title = 'Changed';
      await em.flush();
    });
    await inRequest(async () => {
      (await read()).tags.add(em.getReference(Tag, 2));
      await em.flush();
    });
    expect(await rows('SELECT title, author_id FROM books WHERE id = 1')).toEqual([
      { title: 'Changed', author_id: null },
    ]);
    expect(await rows('SELECT tag_id FROM books_tags ORDER BY 1')).toEqual([{ tag_id: 1 }, { tag_id: 2 }]);
    expect((await read()).toJSON()).toMatchObject({ title: 'First', tags: [{ id: 1 }] });
  });

  scenario('is written by em.transactional, and after a change in place by em.persist', async (fleet) => {
    const { em, read } = await start(fleet);
    await em.fork().transactional(async (inside: any) => {
      const book = await read();
      book.title = 'Changed';
      const author = await book.author.load();
      author.address.city = 'Bergen';
      inside.persist(author);
    });
    const written = await rows('SELECT title, address_city FROM books, authors WHERE books.id = 1');
    expect(written).toEqual([{ title: 'Changed', address_city: 'Bergen' }]);
  });

  scenario("does not answer the request's own queries", async (fleet) => {
    const { em, inRequest, read, Book } = await start(fleet);
    await database.sql.query("UPDATE books SET title = 'Newer'");
    await inRequest(async () => {
      expect([(await read()).title, (await em.findOne(Book, 1)).title]).toEqual(['First', 'Newer']);
      await em.flush();
    });
    expect(await rows('SELECT title FROM books WHERE id = 1')).toEqual([{ title: 'Newer' }]);
  });

  scenario('outside a request, loads a reference only after em.merge', async (fleet) => {
    const { em, read } = await start(fleet);
    const book = await read();
    await expect(book.author.load()).rejects.toThrow(/RequestContext, or after em\.merge/);
    em.fork().merge(book);
    expect((await book.author.load()).name).toBe('Ann');
  });
});
