import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { ValueCodec } from '../../values/codec.js';
import { CacheKeys } from '../model/cache-key.js';
import { EVERYTHING, INDEPENDENT } from '../model/dependencies.js';
import { Entry, type EntryMetadata } from '../model/entry.js';
import type { MemoryOptions } from '../policy/cache-options.js';
import { InvalidationLog } from './invalidation-log.js';
import { LocalTier } from './local-tier.js';

const keys = new CacheKeys(undefined, undefined);
const codec = new ValueCodec([]);
const METADATA = { ...INDEPENDENT, thrown: false, notes: 0, freshMs: 100, lifeMs: 1000, loadMs: 0, memory: true };

function setUp(options: MemoryOptions = {}) {
  const [clock, log] = [new ManualClock(), new InvalidationLog()];
  const local = new LocalTier(options, log, clock);
  /** Stores an entry, and returns its id. */
  const put = (
    key: string,
    { variant = '', value = '', ...metadata }: Partial<EntryMetadata> & Record<string, any> = {},
  ) => {
    const cacheKey = keys.of(key, variant);
    local.put(cacheKey, new Entry(`fill of ${key}`, codec.capture(value), { ...METADATA, ...metadata }, clock.now()));
    return cacheKey.id;
  };
  const held = (ids: string[]) => ids.filter((id) => local.peek(id));
  const hits = (ids: string[]) => ids.filter((id) => local.fresh(id));
  return { clock, log, local, put, held, hits };
}

describe('the local tier', () => {
  it('hits a fresh entry, and shows a stale one only to a peek', async () => {
    const { clock, put, held, hits } = setUp();
    const ids = [put('a'), put('b', { freshMs: 101 })];
    await clock.advance(100);
    expect([hits(ids), held(ids)]).toEqual([['b'], ['a', 'b']]);
  });

  it('holds no entry for longer than memory.ttl', async () => {
    const { clock, put, held, hits } = setUp({ ttl: 50 });
    put('a');
    await clock.advance(1);
    put('b');
    await clock.advance(49);
    expect([hits(['a', 'b']), held(['a', 'b'])]).toEqual([['b'], ['b']]);
  });

  it('expires and deletes every variant of a key', () => {
    const { local, put, held, hits } = setUp();
    const ids = [put('a'), put('a', { variant: 'x' }), put('a', { variant: 'y' }), put('b')];
    local.expire('a');
    expect([hits(ids), held(ids)]).toEqual([['b'], ids]);
    local.delete('a');
    expect(held(ids)).toEqual(['b']);
  });

  it('removes by fill id only the entry of that fill', () => {
    const { local, put, held } = setUp();
    const ids = [put('a'), put('b')];
    for (const id of ids) local.remove(id, 'fill of a');
    expect(held(ids)).toEqual(['b']);
  });

  it('voids an entry whose tag is invalidated after it was stored', () => {
    const { log, put, held } = setUp();
    const ids = [put('before', { tags: ['t'] }), put('other', { tags: ['u'] })];
    log.touchTag('t');
    expect(held([...ids, put('after', { tags: ['t'] })])).toEqual(['other', 'after']);
  });

  it('drops what was built from a key, and on any invalidation what was built from everything', () => {
    const { local, put, held } = setUp();
    const ids = [put('a', { builtFrom: ['x'] }), put('b', { builtFrom: ['y'] }), put('c', { builtFrom: EVERYTHING })];
    local.deleteDependents();
    expect(held(ids)).toEqual(['a', 'b']);
    local.deleteDependents('x');
    expect(held(ids)).toEqual(['b']);
  });

  it('names the fill of a stale or voided entry as outdated, but not of one that only outlived memory.ttl', async () => {
    const { clock, log, local, put, held } = setUp({ ttl: 50 });
    const ids = [put('stale', { freshMs: 50 }), put('voided', { tags: ['t'] }), put('fresh'), 'absent'];
    log.touchTag('t');
    await clock.advance(50);
    expect(held(ids)).toEqual([]);
    expect(ids.map((id) => local.outdated(id)?.fillId)).toEqual([
      'fill of stale',
      'fill of voided',
      undefined,
      undefined,
    ]);
  });

  it('indexes exactly what it holds, through evictions, replacements and entries that do not fit', () => {
    const key = fc.constantFrom('a', 'b', 'c');
    const entry = fc.record({
      variant: fc.constantFrom('', 'x', 'y'),
      value: fc.constantFrom('', '', '.'.repeat(500), '.'.repeat(5000)),
      builtFrom: fc.oneof(fc.subarray(['a', 'b']), fc.constant(EVERYTHING)),
    });
    const action = fc.constantFrom(...(['put', 'put', 'put', 'put', 'delete', 'deleteDependents', 'clear'] as const));
    const property = fc.property(fc.array(fc.tuple(action, key, entry), { maxLength: 40, size: 'max' }), (steps) => {
      const { local, put, held } = setUp({ maxEntries: 3, maxBytes: 4000 });
      const ids = new Set<string>();
      for (const [action, key, entry] of steps) {
        if (action === 'put') ids.add(put(key, entry as never));
        else local[action](key);
        const expected = held([...ids]).flatMap((id) => {
          const { builtFrom } = local.peek(id)!;
          const places = (builtFrom === EVERYTHING ? 1 : builtFrom.length) + (id.startsWith('\0') ? 1 : 0);
          return Array<string>(places).fill(id);
        });
        const indexed = [
          ...local['variants'].values(),
          ...local['dependents'].values(),
          ...local['dependentsOfEverything'],
        ];
        expect(indexed.sort()).toEqual(expected.sort());
      }
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});
