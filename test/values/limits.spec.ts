import { describe, expect } from '@jest/globals';
import mongoose from 'mongoose';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { startApp } from './app.js';
import { withDatabase } from './database.js';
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
