import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ValueCodec } from './codec.js';
import { digest } from './digest.js';
import { argumentsKey, boundKey } from './keys.js';

class Filter {
  a = 1;
}

describe('argumentsKey', () => {
  it('is readable', () => {
    expect(argumentsKey([42])).toBe('42');
    expect(argumentsKey(['a', { b: 1 }, undefined])).toBe('"a",{"b":1},undefined');
  });

  it('keeps apart arguments that JSON or a join would confuse', () => {
    // prettier-ignore
    const lists = [
      [], [undefined], [undefined, undefined], [null], ['null'], ['undefined'], [''], [NaN], [0], [-0],
      [1], ['1'], [1n], [[1]], [1, 2], ['1,2'], [[1, 2]], ['a', 'b'], ['a","b'], ['\ud800'], ['\ud801'],
      [{}], [[]], [{ a: undefined }], [{ a: null }], [{ a: 1 }], [new Filter()], [new Map([['a', 1]])], [new Set()],
      [new Date(0)], [new Date(0).toJSON()], [['~Date', 0]], [Buffer.from('a')], [new Uint8Array([97])],
      [JSON.parse('{"z":1,"__proto__":1}')], [JSON.parse('{"z":1,"__proto__":2}')],
    ];
    expect(new Set(lists.map((args) => argumentsKey(args))).size).toBe(lists.length);
  });

  it.each([3, 40])('ignores the order of %i keys, at any depth', (count) => {
    const entries = Array.from({ length: count }, (_, index) => [`key${index}`, index]);
    const [forward, backward] = [entries, entries.toReversed()].map((list) => [Object.fromEntries(list)]);
    expect(argumentsKey([forward])).toBe(argumentsKey([backward]));
  });

  it('is the same by the shortcut for one plain object as by the encoder', () => {
    const key = fc.oneof(fc.string(), fc.constantFrom('a', 'b', '1', '10', '2', '__proto__', 'toJSON', '"', '\ud800'));
    const leaf = fc.oneof(fc.string({ unit: 'binary' }), fc.double(), fc.constantFrom(null, undefined, true, -0, 1n));
    const value = fc
      .anything({ key, values: [leaf], maxDepth: 3, maxKeys: 3 })
      .filter((any) => typeof any === 'object');
    const property = fc.property(value, (given) => {
      expect(`${argumentsKey([given])},0`).toBe(argumentsKey([given, 0]));
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  it('tells apart objects that begin with the same field', () => {
    const objects = [{ q: 1, a: 2 }, { q: 1, b: 2 }, { q: 1, b: 2, c: 3 }, { q: 1 }, { q: 1, a: 2 }];
    expect(objects.map((object) => argumentsKey([object]))).toEqual([
      '{"a":2,"q":1}',
      '{"b":2,"q":1}',
      '{"b":2,"c":3,"q":1}',
      '{"q":1}',
      '{"a":2,"q":1}',
    ]);
  });

  it('ignores whether equal objects are the same object', () => {
    const day = new Date(0);
    expect(argumentsKey([day, { day }])).toBe(argumentsKey([new Date(0), { day: new Date(0) }]));
  });

  it('tells cycles apart by where they lead', () => {
    const [toOuter, toInner]: any[] = [{ next: {} }, { next: {} }];
    toOuter.next.next = toOuter;
    toInner.next.next = toInner.next;
    expect(argumentsKey([toOuter])).not.toBe(argumentsKey([toInner]));
  });

  it('stays small for a graph with 2^100 paths', () => {
    let node: object = {};
    for (let level = 0; level < 100; level++) node = { left: node, right: node };
    expect(argumentsKey([node]).length).toBeLessThan(30_000);
  });

  it('refuses what it cannot tell apart, unless "types" can', () => {
    const type = URLSearchParams;
    const codec = new ValueCodec([{ type, encode: String, decode: (text) => new type(text) }]);
    expect(() => argumentsKey([1, { where: () => 1 }])).toThrow('arguments[1].where is a function');
    expect(() => argumentsKey([new type('a=1')])).toThrow('arguments[0] is an instance of URLSearchParams');
    expect(argumentsKey([new type('a=1')], codec)).not.toBe(argumentsKey([new type('a=2')], codec));
  });
});

describe('boundKey', () => {
  it('leaves a key of up to 1 KiB alone', () => {
    for (const key of ['', 'a'.repeat(1024), '語'.repeat(341)]) expect(boundKey(key)).toBe(key);
  });

  it('hashes a longer one', () => {
    for (const key of ['a'.repeat(1025), '語'.repeat(342)]) expect(boundKey(key)).toBe(`#${digest(key)}`);
  });

  it('never gives a short key the hash of a long one', () => {
    const hashed = boundKey('a'.repeat(2000));
    expect(boundKey(hashed)).not.toBe(hashed);
  });

  it('keeps lone surrogates apart in UTF-8', () => {
    const stored = ['\ud800', '\ud801', '\ufffd'].map((key) => Buffer.from(boundKey(key)).toString());
    expect(new Set(stored).size).toBe(3);
  });
});

describe('digest', () => {
  it('is SHA-256 in base64url', () => {
    expect(digest('abc')).toBe('ungWv48Bz-pBQUDeXa4iI7ADYaOWF3qctBD_YfIAFa0');
  });
});
