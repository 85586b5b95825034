const [TAGS, KEYS] = ['tags set by the app', 'keys listed by the app'];

/**
 * Everything that can be measured. `file` exports `open(settings, source)`, where `settings` is the scenario with
 * `options` laid over it. `column` heads the subject's figures. `shares` says that a hit from memory is the cached
 * object itself, not a copy; a `floor` is a bound to compare with, not a rival. `dropsPagesBy` is how the mixed
 * workload invalidates the pages that show a product. The blog's subjects have a `title`, and an `app` of system/apps.mjs.
 */
export const SUBJECTS = {
  ours: { file: 'ours.mjs', column: 'Ours', ours: true, dropsPagesBy: 'nesting', options: { nests: true } },
  'ours (decorator)': { file: 'ours.mjs', column: 'Ours', ours: true, options: { through: 'decorator' } },
  'ours (frozen)': { file: 'ours.mjs', column: 'Ours', ours: true, shares: true, options: { frozen: true } },
  'ours (reads the user)': { file: 'ours.mjs', column: 'Ours', ours: true, options: { readsUser: true } },
  'ours (reads no context)': { file: 'ours.mjs', column: 'Reads no context', floor: true },
  'ours (route)': { file: 'routes.mjs', column: 'Ours', ours: true, options: { cachedBy: 'Cacheable' } },
  'ours (interceptor)': {
    file: 'routes.mjs',
    column: 'Ours',
    ours: true,
    options: { cachedBy: 'CacheGuardInterceptor' },
  },

  'cache-manager': { file: 'cache-manager.mjs', column: 'cache-manager', shares: true, dropsPagesBy: KEYS },
  'cache-manager (nonBlocking)': {
    file: 'cache-manager.mjs',
    column: 'cache-manager, nonBlocking',
    options: { nonBlocking: true },
  },
  'cache-manager (Redis only)': {
    file: 'cache-manager.mjs',
    column: 'cache-manager',
    dropsPagesBy: KEYS,
    options: { memory: false },
  },
  bentocache: { file: 'bentocache.mjs', column: 'bentocache', dropsPagesBy: TAGS, options: { copies: true } },
  'bentocache (no copy)': { file: 'bentocache.mjs', column: 'bentocache', shares: true, options: { copies: false } },
  cacheable: { file: 'cacheable.mjs', column: 'cacheable', shares: true, dropsPagesBy: TAGS },
  'layered-loader': { file: 'layered-loader.mjs', column: 'layered-loader', shares: true, dropsPagesBy: KEYS },
  'async-cache-dedupe': {
    file: 'async-cache-dedupe.mjs',
    column: 'async-cache-dedupe',
    shares: true,
    dropsPagesBy: TAGS,
  },
  CacheInterceptor: { file: 'routes.mjs', column: 'CacheInterceptor', options: { cachedBy: 'CacheInterceptor' } },
  'CacheInterceptor (Redis)': { file: 'cache-interceptor.mjs', column: 'CacheInterceptor' },

  prototype: { file: 'prototype.mjs', column: 'Prototype', floor: true, staysConnected: true, dropsPagesBy: TAGS },
  'prototype (frozen)': {
    file: 'prototype.mjs',
    column: 'Prototype',
    floor: true,
    staysConnected: true,
    shares: true,
    options: { frozen: true },
  },
  'bare Map': { file: 'map.mjs', column: 'Bare Map', floor: true, shares: true },
  'no cache (route)': { file: 'routes.mjs', column: 'No cache', floor: true, options: { cachedBy: 'nothing' } },

  'blog: uncached': { title: 'No cache', warmsUpSoon: true, options: { app: 'uncached' } },
  'blog: bentocache, tags by table': {
    title: 'bentocache, tags by table',
    warmsUpSoon: true,
    options: { app: 'bentocache', tags: 'tables', copies: true },
  },
  'blog: bentocache, tags by hand': {
    title: 'bentocache, the best tags by hand',
    options: { app: 'bentocache', tags: 'rows', copies: true },
  },
  'blog: ours, tags by hand': { title: 'Ours, the same tags', ours: true, options: { app: 'ours', tags: 'rows' } },
  'blog: ours, tracked': { title: 'Ours, tracked, with no tags', ours: true, options: { app: 'ours' } },
  'blog: bentocache, no copy': {
    title: 'bentocache, tags by hand †',
    options: { app: 'bentocache', tags: 'rows', copies: false },
  },
  'blog: ours, frozen': {
    title: 'Ours, tags by hand †',
    ours: true,
    options: { app: 'ours', tags: 'rows', frozen: true },
  },
  'blog: prototype': { title: 'A stripped prototype, the same tags', options: { app: 'prototype', tags: 'rows' } },
  'blog: floor': {
    title: 'Only the writes, and the queries whose answer changed',
    floor: true,
    warmsUpSoon: true,
    options: { app: 'floor' },
  },
};
