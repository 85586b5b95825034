import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ValueCodec } from './codec.js';
import { digest } from './digest.js';
import { argumentsKey, boundKey, hiddenText } from './keys.js';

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

  it('gives the same text for arguments that it remembers as for new ones', () => {
    const key = fc.constantFrom('a', 'b', '1', '10', '__proto__', 'length', '"');
    const leaf = fc.constantFrom<unknown>(
      'a',
      '1',
      '',
      1,
      2,
      0,
      -0,
      NaN,
      1n,
      null,
      undefined,
      true,
      false,
      new Date(1),
    );
    const value = fc.anything({ key, values: [leaf], maxDepth: 2, maxKeys: 2, withNullPrototype: true });
    // A list with a Set in it is never remembered.
    const property = fc.property(fc.array(value, { minLength: 1, maxLength: 2 }), (args) => {
      const fresh = argumentsKey([...args, new Set()]).slice(0, -',["~Set"]'.length);
      expect([argumentsKey(args), argumentsKey(args, undefined, 'p:')]).toEqual([fresh, `p:${fresh}`]);
      expect(argumentsKey(args)).toBe(fresh);
    });
    fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  it.each<[string, object, object]>([
    ['zero and minus zero', { a: 0 }, { a: -0 }],
    ['null and undefined', { a: null }, { a: undefined }],
    ['a number and a BigInt', { a: 1 }, { a: 1n }],
    ['two classes', { a: 1 }, new Filter()],
    ['dates 2^32 ms apart', new Date(1), new Date(1 + 2 ** 32)],
    ['an item and a hole', [undefined], new Array(1)],
    ['a field and a nested one', { a: {}, b: 1 }, { a: { b: 1 } }],
  ])('does not take a remembered key for another: %s', (_, first, second) => {
    expect(argumentsKey([first])).not.toBe(argumentsKey([second]));
  });

  it.each<[string, object]>([
    ['is a getter', Object.defineProperty({}, 'a', { get: () => undefined, enumerable: true })],
    ['is not enumerable', Object.defineProperty({}, 'a', { value: undefined })],
    ['has a symbol key', { a: undefined, [Symbol('b')]: 1 }],
    ['is a proxy', new Proxy({ a: undefined }, {})],
  ])('refuses what %s, although it remembers a look-alike', (fault, argument) => {
    argumentsKey([{ a: undefined }]);
    expect(() => argumentsKey([argument])).toThrow(fault);
  });

  it('does not repeat the error of an argument that cannot be read', () => {
    const getOwnPropertyDescriptor = () => {
      throw new Error('a secret');
    };
    const argument = Object.create(new Proxy({}, { getOwnPropertyDescriptor }));
    expect(() => argumentsKey([argument])).toThrow('arguments[0] threw an error when it was read');
  });

  it('sees a change to an argument that it remembers', () => {
    const query = { filter: { ids: [1] } };
    argumentsKey([query]);
    query.filter.ids.push(2);
    expect(argumentsKey([query])).toBe('{"filter":{"ids":[1,2]}}');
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

describe('a remembered key', () => {
  setFlagsFromString('--expose-gc');
  const gc = runInNewContext('gc');
  const heap = () => (gc(), process.memoryUsage().heapUsed);

  it.each<[string, (text: string) => unknown]>([
    ['a field', (title) => argumentsKey([{ title }])],
    ['an argument beside an object', (title) => argumentsKey([title, {}])],
    ['a hidden text', hiddenText],
  ])('does not keep the long string that %s was cut from', (_, remember) => {
    const before = heap();
    for (let at = 0; at < 200; at++) remember(Buffer.alloc(200_000, `${at} `).toString().slice(0, 30));
    expect(heap() - before).toBeLessThan(10_000_000);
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
