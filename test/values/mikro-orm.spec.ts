import { describe, expect } from '@jest/globals';
import { EntitySchema, MikroORM, RequestContext, serialize, UnitOfWork, Utils, wrap } from '@mikro-orm/postgresql';
import { Cache } from '../../libs/cache-guard/src/core/cache.js';
import { CacheGuardApp } from '../../libs/cache-guard/src/nest/app.js';
import { withSharedRedis, type Fleet } from '../support/fleet.js';
import { untilStored } from '../support/instance.js';
import { startSingle } from '../support/topologies.js';
import { withDatabase } from '../transactions/database.js';
import { startApp } from './app.js';
import { RESET, SECRET } from './stack.js';
import { initMikroOrm } from './stacks/mikro-orm.js';

const { url, rows } = withDatabase(RESET);
const scenario = withSharedRedis(startSingle, { concurrent: false });
const author = async () => (await rows('SELECT * FROM authors'))[0];
const ADVICE = /is a MikroORM entity.*wrap\(entity\)\.toObject\(\)/;

async function start(fleet: Fleet, options?: object) {
  const stack = await initMikroOrm(url(), options);
  fleet.atEnd(() => stack.orm.close());
  const find = (em = stack.em) => em.findOne(stack.Author, 1, { populate: ['books.tags'] });
  const app = await startApp(fleet, { client: stack.orm }, () => find(stack.em.fork()));
  const read = (load = () => find()): Promise<any> => app.cache.getOrLoad('author', load);
  const advice = () => app.logs.filter((line) => ADVICE.test(line));
  return { ...stack, ...app, find, read, advice };
}

/** An instance for each of three reads: the first twice, and then another. */
async function* tiers(fleet: Fleet, options?: object) {
  const first = await start(fleet, options);
  yield first;
  yield first;
  yield await start(fleet, options);
}

describe('what MikroORM manages', () => {
  scenario('is returned uncached, with one line of advice, and what that advises is cached', async (fleet) => {
    const { app, cache, em, inRequest, find, read, advice, Author } = await start(fleet);
    expect([...app.get(CacheGuardApp).databases.clients.values()].map(({ name }) => name)).toEqual(['MikroORM']);
    const found = await find(em.fork());
    for (const part of [found, [{ found }], found.address, found.books, found.books[0].author, found.bio]) {
      expect([await read(async () => part), await cache.get('author')]).toEqual([part, undefined]);
    }
    expect(await inRequest(read)).toBeInstanceOf(Author);
    expect(advice()).toHaveLength(1);

    const plain = [wrap(found).toObject(), serialize([found], { populate: ['books'] } as any)];
    await read(async () => plain);
    await untilStored({ app } as any);
    expect(await (await start(fleet)).cache.get('author')).toEqual(plain);
  });

  scenario('is sent by a cached route as it is uncached', async (fleet) => {
    const { get } = await start(fleet);
    const [, body] = await get('uncached');
    expect([body.includes('Ann'), body.includes(SECRET)]).toEqual([true, false]);
    for (let count = 0; count < 2; count++)
      expect(await get('cached')).toEqual([expect.not.stringMatching('HIT'), body]);
  });

  scenario('is a miss, with no advice about "types", where release 0.2.0 stored it', async (fleet) => {
    const { app, logs } = await start(fleet);
    const stored =
      '~["~adapted","mikro-orm:Tag#yDLglRcMxj9-",{"label":"new","id":1,"$helper":{"__initialized":true,"__managed":true,"__schema":"public","__loadedProperties":["~Set","id","label"],"__serializationContext":{},"__originalEntityData":{"id":1,"label":"new"},"__touched":false,"origin":"detached","isTracked":true}},"X6a2IIWK"]';
    expect([app.get(Cache).codec.restore(stored), logs.filter((line) => line.includes('types'))]).toEqual([
      undefined,
      [],
    ]);
  });

  scenario("comes from one run in its caller's manager, once the method is known to return it", async (fleet) => {
    const { inRequest, find, read, cache } = await start(fleet);
    let runs = 0;
    let shape = (author: any) => author;
    const load = async () => (runs++, shape(await find()));
    await inRequest(() => read(load));
    await inRequest(async () => expect(await find()).toBe(await read(load)));
    expect(runs).toBe(2);

    // Plain data from the caller's manager may hold an unsaved change, so only the load after it is stored.
    shape = (author) => author.name;
    const name = () => inRequest(() => read(load));
    expect([await name(), await inRequest(() => cache.get('author'))]).toEqual(['Ann', undefined]);
    expect([await name(), await inRequest(() => cache.get('author'))]).toEqual(['Ann', 'Ann']);
  });

  scenario('has its advice logged also where the caller holds the row already', async (fleet) => {
    const { inRequest, find, read, advice } = await start(fleet);
    await inRequest(async () => expect(await find()).toBe(await read()));
    expect(advice()).toHaveLength(1);
  });
});

describe('a MikroORM loader', () => {
  scenario("does not read its caller's identity map, nor fill it", async (fleet) => {
    const { cache, em, inRequest, find, read, Tag } = await start(fleet);
    await inRequest(async () => {
      const held = await find();
      await rows("UPDATE authors SET name = 'Newer'");
      held.address.city = 'Unsaved';
      expect(await read(async () => wrap(await find()).toObject())).toMatchObject({
        name: 'Newer',
        address: { city: 'Oslo' },
      });
      await cache.getOrLoad('label', async () => (await em.findOne(Tag, 2)).label);
      await rows("UPDATE tags SET label = 'newer'");
      expect((await em.findOne(Tag, 2)).label).toBe('newer');
    });
    expect(await inRequest(() => cache.get('author'))).toMatchObject({ address: { city: 'Oslo' } });
    const fork = em.fork();
    await find(fork);
    await rows("UPDATE authors SET name = 'Newest'");
    expect(await cache.getOrLoad('name', async () => (await find(fork)).name)).toBe('Newest');
  });

  scenario("stores data made of another cached method's entity, without its caller's unsaved change", async (fleet) => {
    const { cache, inRequest, find, read } = await start(fleet);
    await inRequest(async () => {
      (await find()).address.city = 'Unsaved';
      await cache.getOrLoad('cities', async () => [(await read()).address.city, (await read()).address.city]);
    });
    expect(await inRequest(() => cache.get('cities'))).toEqual(['Oslo', 'Oslo']);
  });

  scenario("stores nothing of a run in its caller's manager, though that gives plain data", async (fleet) => {
    const { cache, inRequest, find, read } = await start(fleet);
    const load = async () => {
      const found = await find();
      return found.address.city === 'Oslo' ? found : found.address.city;
    };
    await inRequest(async () => {
      (await find()).address.city = 'Unsaved';
      const [own, others] = await Promise.all([read(load), inRequest(() => read(load))]);
      expect([own, others.address.city]).toEqual(['Unsaved', 'Oslo']);
    });
    expect(await inRequest(() => cache.get('author'))).toBeUndefined();
  });

  scenario("keeps its caller's filters, and leaves what it has not flushed to its caller", async (fleet) => {
    const { cache, em, inRequest, find, Book, Tag } = await start(fleet);
    await inRequest(async () => {
      const filter = { name: 'first', cond: { title: 'First' }, entity: [Book] };
      // MikroORM 7 takes one object.
      em.addFilter(...(parseInt(Utils.getORMVersion()) >= 7 ? [filter] : Object.values(filter)));
      const load = () => em.count(Book).finally(() => em.create(Tag, { id: 3, label: 'made' }));
      expect(await cache.getOrLoad('count', load)).toBe(1);
      await cache.getOrLoad('changed', async () => {
        const found = await find();
        found.name = 'Changed';
        found.books[0].tags.removeAll();
        return em.remove(await em.findOne(Tag, 2)) && true;
      });
      await em.flush();
    });
    expect(await rows('SELECT label FROM tags ORDER BY id')).toEqual([{ label: 'new' }, { label: 'made' }]);
    expect([(await author()).name, await rows('SELECT * FROM books_tags')]).toEqual(['Changed', []]);
  });

  scenario("runs in its caller's manager, uncached, if a method of the unit of work is missing", async (fleet) => {
    const { cache, inRequest, find } = await start(fleet);
    const { getCollectionUpdates } = UnitOfWork.prototype;
    Reflect.deleteProperty(UnitOfWork.prototype, 'getCollectionUpdates');
    fleet.atEnd(async () => void Object.assign(UnitOfWork.prototype, { getCollectionUpdates }));
    expect(await inRequest(() => cache.getOrLoad('name', async () => (await find()).name))).toBe('Ann');
    expect(await inRequest(() => cache.get('name'))).toBeUndefined();
  });
});

describe('a flush, after a cached method has returned an entity,', () => {
  let count = 0;
  const change = (found: any) => {
    found.address.city = `City ${++count}`;
    found.joined = new Date(count * 1000);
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
        em.persist(Object.assign(first, { title: `Title ${++count}` }));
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

describe("a collection takes a cached method's entity for its own item of that row", () => {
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

describe("a relation that is given a cached method's entity of the row that it has", () => {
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
    const card = {
      kind: '1:1',
      entity: () => entities[1],
      inversedBy: 'user',
      owner: true,
      nullable: true,
      orphanRemoval: true,
    };
    const entities: EntitySchema[] = [
      { name: 'Member', properties: { id, card } },
      { name: 'Card', properties: { id, user: { kind: '1:1', entity: () => entities[0], mappedBy: 'card' } } },
    ].map((schema) => new EntitySchema<any>(schema as any));
    const orm = await MikroORM.init({ clientUrl: url(), entities });
    fleet.atEnd(() => orm.close());
    await rows('CREATE TABLE card AS SELECT 1 AS id; CREATE TABLE member AS SELECT 1 AS id, 1 AS card_id');
    const { cache } = await startApp(fleet, { client: orm });
    const found = (name: string): Promise<any> =>
      orm.em.findOne(
        entities.find((schema) => schema.name === name)!,
        1,
      );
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

describe("a cached method's entity", () => {
  const stock = async () => Number((await rows('SELECT stock FROM books WHERE id = 2'))[0].stock);

  scenario(
    'is one object however its row is read, so that two reads that each take 1 from 10 leave 8',
    async (fleet) => {
      const { cache, em, inRequest, Book } = await start(fleet);
      const one = (em: any): Promise<any> => cache.getOrLoad('book', () => em.findOne(Book, 2));
      const page = (em: any): Promise<any> =>
        cache.getOrLoad('page', async () => ({ items: await em.find(Book, [2]) }));
      const batch = (em: any) =>
        cache.getOrLoadMany([2], async () => new Map([[2, await em.findOne(Book, 2)]]), { key: (id) => `book:${id}` });
      const reads = [
        one,
        async (em: any) => (await page(em)).items[0],
        async (em: any) => [...((await batch(em)) as any).values()][0],
        (em: any) => cache.getOrLoad('outer', () => one(em)),
        (em: any) => em.findOne(Book, 2),
      ];
      const callers = [(work: any) => inRequest(() => work(em)), (work: any) => work(em.fork())];
      for (const [first, second] of reads.flatMap((first) => reads.map((second) => [first, second] as const))) {
        for (const call of callers) {
          for (const atOnce of [false, true]) {
            await rows('UPDATE books SET stock = 10');
            await call(async (em: any) => {
              if (atOnce) for (const book of await Promise.all([first(em), second(em)])) book.stock--;
              else for (const read of [first, second]) (await read(em)).stock--;
              await em.flush();
            });
            expect(await stock()).toBe(8);
          }
        }
      }
    },
  );

  scenario('is loaded once by a caller that does not hold its row', async (fleet) => {
    const { inRequest, find, read } = await start(fleet);
    let runs = 0;
    await inRequest(() => read(() => (runs++, find())));
    expect(runs).toBe(1);
  });

  scenario("loads its relations into its caller's manager, and keeps what its loader has changed", async (fleet) => {
    const { em, inRequest, read, Book } = await start(fleet);
    await inRequest(async () => {
      const book = await read(async () => Object.assign(await em.findOne(Book, 1), { title: 'Changed' }));
      (await book.author.load()).name = 'Bea';
      (await book.tags.loadItems())[0].label = 'changed';
      await em.flush();
    });
    const written = await rows(
      'SELECT title, name, label FROM books, authors, tags WHERE books.id = 1 AND tags.id = 1',
    );
    expect(written).toEqual([{ title: 'Changed', name: 'Bea', label: 'changed' }]);
  });

  scenario("never has a request's unflushed change in the next request", async (fleet) => {
    const { inRequest, read } = await start(fleet);
    await inRequest(async () => void ((await read()).name = 'Unsaved'));
    expect((await inRequest(read)).name).toBe('Ann');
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

  scenario("from its caller's fork is written by that fork's flush, as in a job", async (fleet) => {
    const { em, find, read } = await start(fleet);
    for (const city of ['First', 'Second']) {
      const fork = em.fork();
      (await read(() => find(fork))).address.city = city;
      await fork.flush();
      expect((await author()).address_city).toBe(city);
    }
  });

  scenario('is written by em.transactional', async (fleet) => {
    const { em, read } = await start(fleet);
    await em.fork().transactional(async () => void ((await read()).name = 'Changed'));
    expect((await author()).name).toBe('Changed');
  });

  scenario('is the same object when a request reads it again, so that its changes add up', async (fleet) => {
    for await (const { em, inRequest, read } of tiers(fleet)) {
      await inRequest(async () => {
        for (const found of [...(await Promise.all([read(), read()])), await read()]) found.name += '!';
        expect((await inRequest(read)).name).toBe('Ann');
        await em.flush();
        em.clear();
        expect((await read()).name).toBe('Ann!!!');
      });
      expect((await author()).name).toBe('Ann!!!');
      await rows("UPDATE authors SET name = 'Ann'");
    }
  });
});
