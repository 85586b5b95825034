import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect } from '@jest/globals';
import { EntitySchema, MikroORM, RequestContext, wrap } from '@mikro-orm/postgresql';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { withDatabase } from '../transactions/database.js';
import { startApp } from './app.js';
import { RESET } from './stack.js';
import { initMikroOrm } from './stacks/mikro-orm.js';

const { url, rows } = withDatabase(RESET);
const scenario = withSharedRedis(startSingle, { concurrent: false });
const author = async () => (await rows('SELECT * FROM authors'))[0];
setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

async function start(fleet: Fleet, options?: object) {
  const stack = await initMikroOrm(url(), options);
  fleet.atEnd(() => stack.orm.close());
  const app = await startApp(fleet, { client: stack.orm });
  const find = (em = stack.em) => em.findOne(stack.Author, 1, { populate: ['books.tags'] });
  const read = (load = () => find()): Promise<any> => app.cache.getOrLoad('author', load);
  return { ...stack, ...app, find, read };
}

/** The instance that makes each kind of read, in turn. */
async function* tiers(fleet: Fleet, options?: object) {
  const first = await start(fleet, options);
  yield first;
  yield first;
  await untilStored(first);
  const second = await start(fleet, options);
  yield second;
  expect([first.cache.stats(), second.cache.stats()]).toMatchObject([{ loads: 1 }, { loads: 0 }]);
}

describe('a MikroORM loader', () => {
  scenario("does not read its caller's identity map", async (fleet) => {
    const { cache, em, inRequest, find, read } = await start(fleet);
    await inRequest(async () => {
      const held = await find();
      await rows("UPDATE authors SET name = 'Newer'");
      held.address.city = 'Unsaved';
      expect(await read()).toMatchObject({ name: 'Newer', address: { city: 'Oslo' } });
    });
    const fork = em.fork();
    await find(fork);
    await rows("UPDATE authors SET name = 'Newest'");
    expect(await cache.getOrLoad('name', async () => (await find(fork)).name)).toBe('Newest');
  });

  scenario("keeps its caller's filters, and leaves what it has not flushed to its caller", async (fleet) => {
    const { cache, em, inRequest, Book, Tag } = await start(fleet);
    await inRequest(async () => {
      em.addFilter('first', { title: 'First' }, [Book]);
      const load = () => em.count(Book).finally(() => em.create(Tag, { id: 3, label: 'made' }));
      expect(await cache.getOrLoad('count', load)).toBe(1);
      await em.flush();
    });
    expect(await rows('SELECT label FROM tags WHERE id = 3')).toEqual([{ label: 'made' }]);
  });
});

describe('a flush, after a miss and after a hit in either tier,', () => {
  let count = 0;
  const change = (found: any) => {
    found.address.city = `City ${++count}`;
    found.joined.setTime(count * 1000);
    found.settings.sizes.push(count);
    return { address_city: found.address.city, joined: found.joined, settings: found.settings };
  };

  scenario('writes a change in place, and only that', async (fleet) => {
    for await (const { em, inRequest, read } of tiers(fleet)) {
      await inRequest(async () => {
        const changed = change(await read());
        await rows(`UPDATE authors SET name = 'Newer ${count}'`);
        await em.flush();
        expect(await author()).toMatchObject({ ...changed, name: `Newer ${count}` });
        await rows("UPDATE authors SET address_city = 'Newer'");
        await em.flush();
        expect((await author()).address_city).toBe('Newer');
      });
    }
  });

  scenario('writes it in a transaction that begins after the read', async (fleet) => {
    for await (const { em, inRequest, read } of tiers(fleet)) {
      const changed = await inRequest(async () => {
        const found = await read();
        return em.transactional(() => change(found));
      });
      expect(await author()).toMatchObject(changed);
    }
  });

  scenario('writes it under allowGlobalContext', async (fleet) => {
    for await (const { em, read } of tiers(fleet, { allowGlobalContext: true })) {
      const changed = change(await read());
      await em.flush();
      expect(await author()).toMatchObject(changed);
    }
  });

  scenario('writes a property before a query that could see it, a collection, and a removal', async (fleet) => {
    for await (const { em, inRequest, read, Book, Tag } of tiers(fleet)) {
      await inRequest(async () => {
        const [first, second] = (await read()).books;
        first.title = `Title ${++count}`;
        expect(await em.find(Book, { title: first.title })).toHaveLength(1);
        first.tags.add(em.getReference(Tag, 2));
        second.title = 'Removed';
        await em.remove(second).flush();
      });
      expect(await rows('DELETE FROM books_tags WHERE tag_id = 2 RETURNING book_id')).toEqual([{ book_id: 1 }]);
      await rows("INSERT INTO books VALUES (2, 'Second', 5, true, 1)");
    }
  });

  scenario("writes neither another request's change, nor one after em.clear()", async (fleet) => {
    for await (const { em, inRequest, read } of tiers(fleet)) {
      await inRequest(async () => {
        const [, theirs] = await Promise.all([read(), inRequest(read)]);
        change(theirs);
        await em.flush();
        const own = await read();
        em.clear();
        own.name = 'Detached';
        await em.flush();
      });
      expect(await author()).toMatchObject({ name: 'Ann', address_city: 'Oslo' });
    }
  });
});

describe('a collection takes a cached entity for its own item of that row', () => {
  scenario('in contains, add and remove', async (fleet) => {
    const { cache, em, inRequest, Book, Tag } = await start(fleet);
    const tag = (): Promise<any> => cache.getOrLoad('tag', () => em.findOne(Tag, 1));
    const book = (): Promise<any> => em.findOne(Book, 1, { populate: ['tags'] });
    const pairs = [
      [book, tag],
      [book, tag],
      [() => cache.getOrLoad('book', book), () => em.findOne(Tag, 1)],
    ];
    for (const [findBook, findTag] of pairs) {
      await inRequest(async () => {
        const { tags } = await findBook!();
        tags.add(await findTag!());
        expect([tags.length, tags.contains(await findTag!())]).toEqual([1, true]);
        tags.remove(await findTag!());
        await em.flush();
      });
      expect(await rows('SELECT * FROM books_tags')).toEqual([]);
      await rows('INSERT INTO books_tags VALUES (1, 1)');
    }
  });

  scenario('in set, so that orphan removal spares the row', async (fleet) => {
    const { cache, em, inRequest, find, Author, Book } = await start(fleet);
    em.getMetadata(Author).properties.books.orphanRemoval = true;
    await inRequest(async () => {
      (await find()).books.set([await cache.getOrLoad('book', () => em.findOne(Book, 1))]);
      await em.flush();
    });
    expect(await rows('SELECT id FROM books')).toEqual([{ id: 1 }]);
  });
});

describe('a relation that is given a cached entity of the row that it has', () => {
  scenario('stays in the collection on the other side', async (fleet) => {
    const { em, inRequest, find, read, Author } = await start(fleet);
    await inRequest(async () => {
      const { books } = await find();
      books[0].author = wrap(await read(() => em.findOne(Author, 1))).toReference();
      expect([books.length, books[0].author.$.name]).toEqual([2, 'Ann']);
    });
  });

  scenario('leaves no orphan to remove', async (fleet) => {
    const id = { type: 'number', primary: true };
    const card = { kind: '1:1', entity: 'Card', inversedBy: 'user', owner: true, nullable: true, orphanRemoval: true };
    const entities = [
      { name: 'Member', properties: { id, card } },
      { name: 'Card', properties: { id, user: { kind: '1:1', entity: 'Member', mappedBy: 'card' } } },
    ].map((schema) => new EntitySchema<any>(schema as any));
    const orm = await MikroORM.init({ clientUrl: url(), entities });
    fleet.atEnd(() => orm.close());
    await rows('CREATE TABLE card AS SELECT 1 AS id; CREATE TABLE member AS SELECT 1 AS id, 1 AS card_id');
    const { cache } = await startApp(fleet, { client: orm });
    const found = (name: string): Promise<any> => orm.em.findOne(name, 1);
    const cached = (name: string) => cache.getOrLoad(name, () => found(name));
    for (const [findMember, findCard] of [
      [found, cached],
      [found, cached],
      [cached, found],
    ]) {
      await RequestContext.create(orm.em, async () => {
        (await findMember!('Member')).card = await findCard!('Card');
        await orm.em.flush();
      });
      expect(await rows('SELECT card_id FROM member JOIN card ON card.id = card_id')).toEqual([{ card_id: 1 }]);
    }
  });
});

describe('a cached MikroORM entity', () => {
  scenario('never writes what its loader had changed over a newer row', async (fleet) => {
    const { em, inRequest, find, read, Tag } = await start(fleet);
    const shouting = async () => {
      const found = await find();
      found.books[0].tags.add(em.getReference(Tag, 2));
      return wrap(found).assign({ name: found.name.toUpperCase() });
    };
    await inRequest(() => read(shouting));
    await rows("UPDATE authors SET name = 'Newer'");
    await inRequest(async () => {
      const found = await read();
      expect(found.name).toBe('ANN');
      found.address.city = 'Bergen';
      await em.flush();
    });
    expect(await author()).toMatchObject({ name: 'Newer', address_city: 'Bergen' });
    expect(await rows('SELECT tag_id FROM books_tags')).toEqual([{ tag_id: 1 }]);
  });

  scenario('is written when it comes through another cached method', async (fleet) => {
    const { cache, em, inRequest, read } = await start(fleet);
    for (const [index, key] of ['page', 'page', 'other page'].entries()) {
      await inRequest(async () => {
        (await cache.getOrLoad(key, () => read())).address.city = `City ${index}`;
        await em.flush();
      });
      expect((await author()).address_city).toBe(`City ${index}`);
    }
  });

  scenario("from the loader's own fork is written only by em.persist, as it is uncached", async (fleet) => {
    const { em, inRequest, find, read } = await start(fleet);
    for (const name of ['Miss', 'Hit']) {
      await inRequest(async () => {
        const found = Object.assign(await read(() => find(em.fork())), { name });
        await em.flush();
        expect((await author()).name).not.toBe(name);
        await em.persist(found).flush();
        expect((await author()).name).toBe(name);
      });
    }
  });

  scenario("from its caller's fork is not cached, so that the fork's flush writes it", async (fleet) => {
    const { em, find, read, logs } = await start(fleet);
    for (const city of ['First', 'Second']) {
      const fork = em.fork();
      (await read(() => find(fork))).address.city = city;
      await fork.flush();
      expect((await author()).address_city).toBe(city);
    }
    expect(logs.at(-1)).toMatch(/use a RequestContext, or call em\.fork\(\) inside the loader/);
  });

  scenario('is the same object when a request reads it again, so that its changes add up', async (fleet) => {
    for await (const { em, inRequest, read } of tiers(fleet)) {
      await inRequest(async () => {
        for (const found of [...(await Promise.all([read(), read()])), await read()]) found.name += '!';
        expect((await inRequest(read)).name).toBe('Ann');
        await em.flush();
        em.clear();
        expect((await read()).name).toBe('Ann');
      });
      expect((await author()).name).toBe('Ann!!!');
      await rows("UPDATE authors SET name = 'Ann'");
    }
  });

  scenario('is written though its holder has let go of it, however many others came after it', async (fleet) => {
    const { cache, em, inRequest, Author, Tag } = await start(fleet);
    const list = (type: unknown, key: string): Promise<any[]> => cache.getOrLoad(key, () => em.find(type, {}));
    const readOthers = async () => {
      for (let copies = 0; copies < 20_000; copies++) await list(Tag, 'tags');
    };
    const changes = {
      async Before() {
        (await list(Author, 'authors'))[0].address.city = 'Before';
        await list(Author, 'authors');
        await readOthers();
      },
      async After() {
        const [found] = await list(Author, 'authors');
        await readOthers();
        found.address.city = 'After';
      },
    };
    await inRequest(() => list(Author, 'authors'));
    for (const [city, change] of Object.entries(changes)) {
      await inRequest(async () => {
        await change();
        await new Promise(setImmediate);
        collectGarbage();
        await em.flush();
      });
      expect((await author()).address_city).toBe(city);
    }
  });

  scenario('is written however many copies the request has taken since', async (fleet) => {
    const { cache, em, inRequest, Author } = await start(fleet);
    const read = (): Promise<any> => cache.getOrLoad('plain', () => em.find(Author, 1));
    await inRequest(async () => {
      const [first] = await read();
      for (let copies = 0; copies < 20_000; copies++) await read();
      first.address.city = 'Bergen';
      await em.flush();
    });
    expect((await author()).address_city).toBe('Bergen');
  });
});
