import { SHAPES } from './harness/shapes.mjs';
import { SUBJECTS } from './subjects/index.mjs';

const PEERS = ['cache-manager', 'bentocache', 'cacheable', 'layered-loader', 'async-cache-dedupe'];
const ALL = ['ours', ...PEERS];
/** Ours, the peer that copies, the best known and the fastest. */
const FEW = ['ours', 'cache-manager', 'bentocache', 'layered-loader'];
const BATCHING = ['ours', 'cache-manager', 'cacheable', 'layered-loader'];
const FLOORED = ['ours', 'cache-manager', 'layered-loader', 'prototype'];
const WEIGHED = [...ALL.slice(0, -1), 'prototype'];
const TAGGING = ['ours', 'bentocache', 'cacheable', 'async-cache-dedupe'];
const WITH_BUS = ['ours', 'bentocache', 'layered-loader'];
const ON_CLUSTER = [...WITH_BUS, 'async-cache-dedupe'];

// Without `callers`, one caller spins on work that needs no I/O, and the peers have no Redis. `keys` are loaded before
// the clock starts.
const BASE = {
  topology: 'single',
  instances: 1,
  value: 'small',
  maxEntries: 10_000,
  warmUpCalls: 15_000,
  maxWarmUpRounds: 4,
};
const L1 = { ...BASE, work: 'hit', memory: true, keys: 1000, subjects: FEW };
const REDIS = { ...L1, memory: false, callers: 64, keys: 2000, warmUpCalls: 200_000, maxWarmUpRounds: 12 };
const TWO_TIERS = { ...REDIS, memory: true };
const COLD = { ...TWO_TIERS, work: 'cold' };
const LINK = { linkMs: 1, callers: 1, keys: 100, maxWarmUpRounds: 15 };
const ROUTE = {
  ...BASE,
  work: 'route',
  path: 'products',
  scope: 'public',
  callers: 32,
  maxWarmUpRounds: 20,
  subjects: ['ours (route)', 'CacheInterceptor'],
};
const ALONE = { callers: 1, keys: 200, warmUpCalls: 30_000 };
const LARGE = { value: 'large', keys: 200 };
const HUGE = { value: 'huge', keys: 12 };
const OVERFILL = { work: 'overfill', memory: true, maxBytes: 2 ** 24, maxEntries: 100_000, atMost: { heapShare: 1.3 } };
/** For calls so long that their time goes to loops and native code, which warm up soon. */
const SLOW = { maxWarmUpRounds: 5 };
const USERS = { ...L1, work: 'users', keys: 100, subjects: ['ours (reads the user)', 'ours (reads no context)'] };
const OURS = { topology: 'single', subjects: ['ours'] };
const TAGS = { tagged: true, subjects: TAGGING };

const against = (factor, ...peers) => ({ factor, peers });
const LEVEL = [against(1, ...PEERS)];
const COLD_WAITS = [against(2, ...PEERS), against(1, 'cache-manager (nonBlocking)')].map((target) => ({
  ...target,
  field: 'meanMs',
}));
const L1_TARGETS = [against(2, 'cache-manager'), against(15, 'bentocache')];
const COLD_TARGETS = [against(1.5, 'cache-manager', 'bentocache'), against(1, 'layered-loader')];
const BLOG = {
  work: 'system',
  topology: 'single',
  callers: 8,
  subjects: Object.keys(SUBJECTS).filter((subject) => subject.startsWith('blog: ')),
  targets: [
    { ...against(2, 'blog: bentocache, tags by hand'), subject: 'blog: ours, tags by hand' },
    { ...against(1.5, 'blog: bentocache, tags by hand'), subject: 'blog: ours, tracked' },
  ],
};

/** The same route scenario on both platforms. `factors` are its targets on Express and Fastify. */
function routes(name, title, settings, factors = []) {
  return ['Express', 'Fastify'].map((platform, index) => [
    `${name}-${platform.toLowerCase()}`,
    `${title}, ${platform}`,
    { ...ROUTE, ...settings, platform, targets: factors[index] && [against(factors[index], 'CacheInterceptor')] },
  ]);
}

/** The same call at a size, and at ten times that. */
function largeCalls(call, title, usualSize, atMost) {
  return [usualSize, 10 * usualSize].map((size) => [
    `${call}-${size}`,
    title.replace('#', size.toLocaleString('en')),
    { ...OURS, work: 'largeCall', call, size, atMost },
  ]);
}

// Each row is a name, a title and settings. `detail` adds Redis's side, or a cold load's two waits, to the docs.
// prettier-ignore
const SECTIONS = {
  targets: [
    ['l1', 'L1 hit, small', { ...L1, subjects: [...ALL, 'bare Map'], targets: L1_TARGETS }],
    ['l1-decorator', 'L1 hit, small, decorator', { ...L1, subjects: ['ours (decorator)', 'cache-manager', 'bentocache'], targets: L1_TARGETS }],
    ['l1-frozen', 'L1 hit, frozen', { ...L1, subjects: ['ours (frozen)', 'bentocache (no copy)', 'layered-loader', 'bare Map'], targets: [against(0.85, 'layered-loader')] }],
    ['l1-arguments', 'L1 hit, an object as the argument', { ...L1, work: 'search', subjects: ['ours', 'cache-manager', 'async-cache-dedupe'], targets: LEVEL }],
    ['redis', 'Redis hit, small', { ...REDIS, subjects: ALL, targets: [against(2, ...PEERS)], detail: true }],
    ['redis-fresh', "Redis hit, a process's first 100,000", { ...REDIS, firstCalls: 100_000, subjects: ALL, targets: [against(2, ...PEERS)] }],
    ['redis-alone', 'Redis hit, one caller', { ...REDIS, ...ALONE, subjects: ALL, targets: LEVEL }],
    ['redis-entities', 'Redis hit, 50 entities', { ...REDIS, ...LARGE, ...SLOW, value: 'entities', subjects: ALL, targets: LEVEL }],
    ['batch-redis', 'Batch of 100 from Redis, 4 callers', { ...REDIS, ...SLOW, work: 'batch', callers: 4, subjects: BATCHING, targets: [against(1.5, ...PEERS)] }],
    ['cold', 'Cold load, small', { ...COLD, subjects: ALL.slice(0, -1), targets: COLD_TARGETS, atMost: { redisCpuUs: 8 }, detail: true }],
    ...routes('route-large', 'Route hit, large', { ...LARGE, detail: true }, [2.5, 4]),
    ...routes('route-intercepted', 'Route hit, large, global interceptor', { ...LARGE, intercepted: true }, [1.5, 1.5]),
    ...routes('route-small', 'Route hit, small', {}),
    ...routes('route-edge-small', 'Route hit, small, edge', { edge: true }, [7, 2.4]),
    ...routes('route-edge-large', 'Route hit, large, edge', { ...LARGE, edge: true }, [12, 7]),
    ...routes('route-edge-serialized', 'Route hit, large, edge, ClassSerializerInterceptor', { ...LARGE, edge: true, serialized: true }, [30, 30]),
  ],
  system: [['blog', 'A blog on PostgreSQL and Redis', BLOG]],
  floors: [
    ['floor-frozen', 'L1 hit, frozen', { ...L1, subjects: ['ours (frozen)', 'layered-loader', 'prototype (frozen)'] }],
    ['floor-alone', 'Redis hit, one caller', { ...REDIS, ...ALONE, subjects: FLOORED }],
    ['floor-batch', 'Batch of 100 from Redis, 4 callers', { ...REDIS, ...SLOW, work: 'batch', callers: 4, subjects: FLOORED }],
    ['floor-cold', 'Cold load, small', { ...COLD, subjects: FLOORED, detail: true }],
  ],
  latency: [
    ['link-l1-tagged', 'L1 hit, two tags', { ...TWO_TIERS, ...LINK, ...TAGS, subjects: TAGGING.slice(0, -1) }],
    ['link-redis', 'Redis hit', { ...REDIS, ...LINK, subjects: ALL }],
    ['link-redis-tagged', 'Redis hit, two tags', { ...REDIS, ...LINK, ...TAGS }],
    ['link-cold', 'Cold load', { ...COLD, ...LINK, work: 'coldInParts', subjects: [...ALL, 'cache-manager (nonBlocking)'], targets: COLD_WAITS, detail: true }],
    ['link-cold-tagged', 'Cold load, two tags', { ...COLD, ...LINK, ...TAGS }],
    ['link-batch', 'Batch of 100 from Redis', { ...REDIS, ...LINK, work: 'batch', subjects: BATCHING }],
    ['link-batch-cold', 'Batch of 100, cold', { ...COLD, ...LINK, work: 'coldBatch', subjects: ['ours', 'layered-loader'] }],
    ['link-set', 'Set a key and read it', { ...TWO_TIERS, ...LINK, work: 'set' }],
    ['link-delete', 'Delete a key and load it again', { ...TWO_TIERS, ...LINK, work: 'delete' }],
    ['link-tag', 'Invalidate a tag and load again', { ...TWO_TIERS, ...LINK, ...TAGS, work: 'tag' }],
  ],
  mixed: [
    ['link-mixed', 'A shop on four instances', { ...TWO_TIERS, linkMs: 1, work: 'mixed', instances: 4, subjects: [...ALL.toSpliced(2, 0, 'cache-manager (Redis only)'), 'prototype'], targets: [against(1, 'layered-loader')] }],
  ],
  stampede: [
    ['processes', 'A stampede over four processes', { ...OURS, work: 'stampede', subjects: ['ours', 'prototype'], atMost: { loads: 1, firstWait: 1.5, secondWait: 1.5 } }],
  ],
  values: [
    ['l1-tiny', 'L1 hit, 100 B', { ...L1, value: 'tiny' }],
    ['l1-large', 'L1 hit, large', { ...L1, ...LARGE }],
    ['l1-huge', 'L1 hit, 1 MB', { ...L1, ...HUGE }],
    ['l1-entity', 'L1 hit, an entity with Dates', { ...L1, value: 'entity' }],
    ['l1-entities', 'L1 hit, 50 entities', { ...L1, ...LARGE, value: 'entities' }],
    ['redis-tiny', 'Redis hit, 100 B', { ...REDIS, value: 'tiny' }],
    ['redis-large', 'Redis hit, large', { ...REDIS, ...LARGE, ...SLOW }],
    ['redis-huge', 'Redis hit, 1 MB, 4 callers', { ...REDIS, ...HUGE, ...SLOW, callers: 4 }],
    ['redis-entity', 'Redis hit, an entity with Dates', { ...REDIS, value: 'entity' }],
    ['cold-large', 'Cold load, large', { ...COLD, ...LARGE, ...SLOW }],
  ],
  features: [
    ['l1-policy', 'L1 hit, TTL and tags given in each call', { ...L1, tagged: true, through: 'inline', subjects: ['ours', 'async-cache-dedupe'] }],
    ['redis-fill', 'Redis hit that fills a full L1', { ...TWO_TIERS, maxEntries: 100, keys: 10_000, subjects: [...WITH_BUS, 'cacheable'] }],
    ['redis-tagged', 'Redis hit, two tags', { ...REDIS, ...TAGS, detail: true }],
    ['cold-decorator', 'Cold load, decorator', { ...COLD, subjects: ['ours (decorator)', ...FEW.slice(1)], targets: COLD_TARGETS }],
    ...routes('cold-route', 'Cold load, route', { cold: true, memory: true, subjects: [...ROUTE.subjects, 'no cache (route)'] }),
    ['cold-alone', 'Cold load, one caller', { ...COLD, callers: 1, detail: true }],
    ['batch-l1', 'Batch of 100 from L1', { ...L1, work: 'batch', subjects: BATCHING }],
    ['batch-cold', 'Batch of 100, cold, 4 callers', { ...COLD, ...SLOW, work: 'coldBatch', callers: 4, subjects: ['ours', 'layered-loader'] }],
    ['delete', 'Delete a key and load it again', { ...TWO_TIERS, work: 'delete', detail: true }],
    ['tag', 'Invalidate a tag and load again', { ...TWO_TIERS, ...TAGS, work: 'tag', subjects: TAGGING.slice(0, -1) }],
    ['bloom', 'A missing id, refused by the Bloom filter', { ...TWO_TIERS, work: 'absent', subjects: ['ours'], detail: true }],
  ],
  app: [
    ...routes('route-private', 'Route hit, small, private scope', { scope: 'private' }, [undefined, 1.2]),
    ...routes('route-interceptor', 'Route hit, large, private, CacheGuardInterceptor', { ...LARGE, scope: 'private', subjects: ['ours (interceptor)', 'CacheInterceptor'] }),
    ...routes('route-serialized', 'Route hit, large, ClassSerializerInterceptor', { ...LARGE, serialized: true }),
    ...routes('route-beside-edge', 'A route that is not cached, in an app with edge', { path: 'plain', edge: true, subjects: ['ours (route)', 'no cache (route)'] }),
    ...routes('route-uncached', 'A route that is not cached', { path: 'plain', atMost: { addedCpuUs: 2 }, subjects: ['ours (route)', 'no cache (route)'] }),
    ['context-cls', 'L1 hit that varies on a user, nestjs-cls', { ...USERS, context: 'nestjs-cls' }],
    ['context-storage', 'L1 hit that varies on a user, AsyncLocalStorage', { ...USERS, context: 'storage' }],
    ['promises-idle', 'Ten awaits in the app, after loads have run', { ...L1, work: 'promises', subjects: ['ours', 'bare Map'] }],
    ['promises-loading', 'Ten awaits in the app, while a load runs', { ...L1, work: 'promises', loading: true, subjects: ['ours', 'bare Map'] }],
  ],
  platforms: [
    ['cluster-redis', 'Cluster: Redis hit, small', { ...REDIS, topology: 'cluster', subjects: ON_CLUSTER }],
    ['cluster-cold', 'Cluster: cold load, small', { ...COLD, topology: 'cluster', subjects: WITH_BUS }],
    ...routes('nest11-small', 'Nest 11: route hit, small', { nest: 11 }),
    ...routes('nest11-large', 'Nest 11: route hit, large', { ...LARGE, nest: 11 }),
    ['node24-l1', 'Node 24: L1 hit, small', { ...L1, node: 24 }],
    ['node24-redis', 'Node 24: Redis hit, small', { ...REDIS, node: 24 }],
    ['node24-cold', 'Node 24: cold load, small', { ...COLD, node: 24 }],
    ['node24-promises', 'Node 24: ten awaits while a load runs', { ...L1, node: 24, work: 'promises', loading: true, subjects: ['ours', 'bare Map'] }],
  ],
  growth: [
    ...[10_000, 1_000_000].map((keys) => [
      `entries-${keys}`,
      `L1 hit, 100 B, ${keys.toLocaleString('en')} entries`,
      { ...L1, topology: 'none', value: 'tiny', keys, maxEntries: keys, maxBytes: 2 ** 32, subjects: ['ours', 'cache-manager', 'layered-loader'] },
    ]),
    ...[2, 8].map((instances) => [
      `instances-${instances}`,
      `Delete and load again, ${instances} instances`,
      { ...TWO_TIERS, work: 'delete', instances, subjects: WITH_BUS },
    ]),
  ],
  scale: [
    ...largeCalls('batch', 'A cold batch of # ids', 10_000, { heapMiB: 400 }),
    ...largeCalls('setMany', '`setMany` of # entries', 25_000),
    ...largeCalls('pages', '# cold pages at once, each built from 500 of 1,000 rows in L1', 30),
    ...largeCalls('depth', 'Loads nested # deep', 100),
  ],
  bytes: [
    ['bytes-tiny', '100 B', { ...L1, work: 'weigh', value: 'tiny', keys: 4000, atMost: { heapBytes: 600 }, subjects: WEIGHED }],
    ['bytes-small', 'Small', { ...L1, work: 'weigh', keys: 4000, atMost: { heapBytes: 1700 }, subjects: WEIGHED }],
    ['bytes-large', 'Large', { ...L1, work: 'weigh', ...LARGE, subjects: WEIGHED }],
  ],
  bound: [
    ...Object.entries(SHAPES).map(([value, { title }]) => [`bound-${value}`, title, { ...BASE, ...OVERFILL, value, subjects: ['ours'] }]),
    ...[['tiny', '100 B'], ['small', 'small'], ['large', 'large']].flatMap(([value, size]) => [
      ...routes(`bound-route-${value}`, `A route, ${size}`, { ...OVERFILL, value, subjects: ['ours (route)'] }),
      ...routes(`bound-edge-${value}`, `An edge route, ${size}`, { ...OVERFILL, value, edge: true, subjects: ['ours (route)'] }),
    ]),
  ],
};

/** Every row of the benchmark but the hit ratios. */
export const SCENARIOS = Object.entries(SECTIONS).flatMap(([section, rows]) =>
  rows.map(([name, title, settings]) => ({ ...settings, section, name, title })),
);
