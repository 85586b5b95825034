import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ValueCodec } from '../../values/codec.js';
import type { Policy } from '../policy/policy.js';
import { CacheKeys, keyOfId } from './cache-key.js';
import { CacheCall } from './request.js';
import { INDEPENDENT, mergeProofs } from './dependencies.js';
import { Entry } from './entry.js';

const codec = new ValueCodec([]);

describe('a cache key', () => {
  it('has an id of its own for each partition, scope and key', () => {
    const text = fc.string({ unit: fc.constantFrom('\0', '1', '2', '.', 's', 'p'), maxLength: 2 });
    const idOf = (partition: string | null, scope: string, key: string) => {
      const keys = new CacheKeys(() => partition!, undefined);
      return keys.of(key, keys.variantOf(scope, partition !== null)).id;
    };
    const names = fc.sample(fc.tuple(fc.option(text), text, text), { seed: 1, numRuns: 5000 });
    // Bare keys that spell the ids of the others.
    for (const name of names.slice(0, 100)) names.push([null, '', idOf(...name)]);
    expect(new Set(names.map((name) => idOf(...name))).size).toBe(
      new Set(names.map((name) => JSON.stringify(name))).size,
    );
    expect(names.map((name) => keyOfId(idOf(...name)))).toEqual(names.map(([, , key]) => key));
  });

  it('has another variant under another version, and the same key', () => {
    const all = [undefined, 1, 2].map((version) => new CacheKeys(undefined, version).of('a', ''));
    expect(new Set(all.map(({ variant }) => variant)).size).toBe(3);
    expect(all.map(({ key }) => key)).toEqual(['a', 'a', 'a']);
  });

  it('is not cacheable for a caller with no partition, unless the policy needs none', () => {
    const keys = new CacheKeys(() => undefined, undefined);
    expect([true, false].map((needs) => keys.of('a', keys.variantOf('', needs)).cacheable)).toEqual([false, true]);
    expect(() => new CacheKeys(() => ({}), undefined).variantOf('', true)).toThrow('not this object');
  });
});

describe('an entry', () => {
  const metadata = { ...INDEPENDENT, thrown: false, notes: 0, freshMs: 100, lifeMs: 100, loadMs: 0, memory: true };
  const entry = (own = {}) => new Entry('', codec.capture({ id: 1 }), { ...metadata, ...own }, 1000);

  it('keeps its time as a stale value when it is expired, if it had one', () => {
    expect(entry({ lifeMs: 500 }).expired(1010)).toMatchObject({ freshUntil: 1010, expiresAt: 1500 });
    expect(entry().expired(1010).expired(1050)).toMatchObject({ freshUntil: 1010, expiresAt: 1010 });
  });

  it('ends early rather than late, if it was born within a millisecond', () => {
    const born = new Entry('', codec.capture(1), { ...metadata, lifeMs: 500 }, 1000.9);
    expect(born).toMatchObject({ freshUntil: 1100, expiresAt: 1500, freshMs: 100 });
  });

  it('keeps its tags, notes and error when it is expired, also if it had no end', () => {
    const own = { tags: ['a'], builtFrom: ['b'], thrown: true, notes: 1 };
    const expired = entry({ ...own, freshMs: Infinity, lifeMs: Infinity }).expired(1010);
    expect(expired).toMatchObject({ ...own, freshUntil: 1010, expiresAt: 1010 });
  });

  it('gives a copy each, or one frozen value to all, or throws its 404', () => {
    const one = entry();
    expect(one.take(false)).toEqual({ id: 1 });
    expect([one.take(false) === one.take(false), one.take(true) === one.take(true)]).toEqual([false, true]);
    expect(() => entry({ thrown: true }).take(false)).toThrow(expect.objectContaining({ id: 1 }));
  });
});

describe('merged proofs', () => {
  const proof = (stamp: number, generations: Record<string, string>, epoch = 'e') => ({
    version: { epoch, stamp },
    generations: new Map(Object.entries(generations)),
  });

  it('have the oldest stamp and every generation', () => {
    const parts = [proof(5, { a: '1' }), proof(3, { b: '2' }), proof(4, { a: '1' })];
    expect(mergeProofs(parts)).toEqual(proof(3, { a: '1', b: '2' }));
  });

  it.each([
    ['a part is missing', undefined],
    ['a clear came between two', proof(1, {}, 'later')],
    ['a key was written between two', proof(1, { a: '2' })],
  ])('prove nothing if %s', (_, other) => {
    const one = proof(1, { a: '1' });
    expect([mergeProofs([one, other]), mergeProofs([other, one])]).toEqual([undefined, undefined]);
  });
});

describe('a call', () => {
  it('copies its arguments only when asked, and only the first time', () => {
    const query = { page: 1 };
    const call = new CacheCall({} as Policy, undefined, undefined, ['id', query]);
    expect(call.args[1]).toBe(query);
    call.holdArguments();
    query.page = 2;
    call.holdArguments();
    expect(call.args).toEqual(['id', { page: 1 }]);
  });
});
