// The blog behind each cache. An app has `read(operation)`, and `invalidate(tags)` if it has tags.
import { TTL_MS } from '../subjects/peers.mjs';
import { PAGES } from './blog.mjs';

async function ours({ address, namespace, database, tags, frozen }, load) {
  const { NestFactory } = await import('@nestjs/core');
  const { Cacheable } = await import('../../dist/esm/index.js');
  const { decorate, moduleOf, QUIET } = await import('../subjects/nest.mjs');
  const { connectedCache, guardModule, watchConnection } = await import('../subjects/ours.mjs');

  class Blog {}
  for (const page of Object.keys(PAGES)) {
    Blog.prototype[page] = (input) => load(page, input);
    const tagsOf = (result, input) => (result === undefined ? [] : PAGES[page].tags(result, input));
    decorate(Blog, page, [Cacheable({ ttl: TTL_MS, frozen, tags: tags && tagsOf })]);
  }
  const imports = [guardModule({ address, namespace })];
  if (!tags) {
    const { CacheGuardPostgresModule } = await import('../../dist/esm/postgres/index.js');
    imports.push(CacheGuardPostgresModule.register({ connection: database, install: true, track: true }));
  }
  const app = await NestFactory.createApplicationContext(moduleOf({ imports, providers: [Blog] }), QUIET);
  const [cache, blog] = [await connectedCache(app), app.get(Blog)];
  return {
    read: ({ page, input }) => blog[page](input),
    invalidate: tags && ((names) => cache.invalidateTags(names)),
    lostRedis: watchConnection(cache),
  };
}

async function bentocache(settings, load) {
  const { createStore } = await import('../subjects/bentocache.mjs');
  // Each tag takes a place in its memory too.
  const cache = await createStore({ ...settings, memory: true, maxEntries: 100_000 });
  const read = ({ page, input }) =>
    cache.getOrSet({
      key: `${page}:${input}`,
      tags: [],
      async factory({ setOptions, setTags }) {
        const result = await load(page, input);
        // Other instances check the tags of their own copies, so they need no message about a load.
        setOptions({ skipBusNotify: true });
        setTags(settings.tags === 'tables' ? PAGES[page].tables : PAGES[page].tags(result, input));
        return result;
      },
    });
  return { read, invalidate: (tags) => cache.deleteByTag({ tags }) };
}

async function prototype(settings, load) {
  const { createPrototype } = await import('../subjects/prototype.mjs');
  const cache = await createPrototype({ ...settings, memory: true });
  const read = ({ page, input }) =>
    cache.read(
      `${page}:${input}`,
      () => load(page, input),
      (result) => PAGES[page].tags(result, input),
    );
  return { read, invalidate: (tags) => cache.invalidate(tags) };
}

/** Each opens an app, given its settings and the function that loads a page from the database. */
export const APPS = {
  ours,
  bentocache,
  prototype,
  uncached: (_, load) => ({ read: ({ page, input }) => load(page, input) }),
  // It is told which answers have changed, and gives no other.
  floor: (_, load) => ({ read: ({ page, input, hasChanged }) => (hasChanged ? load(page, input) : undefined) }),
};
