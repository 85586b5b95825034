import { types } from 'node:util';
import { runInNewContext } from 'node:vm';
import { describe, expect, it, jest } from '@jest/globals';
import { HttpException, NotFoundException } from '@nestjs/common';
import { ValueCodec } from './codec.js';
import { TYPES_RULE, type KnownType } from './classes/adapters.js';

/** What L1 and a second instance give, on the first hit, the second, and once the copiers are compiled. */
function hits(value: unknown, known: KnownType[] = []): any[] {
  const local = new ValueCodec([]).capture(value);
  const remote = new ValueCodec(known).restore(Buffer.from(local.text).toString())!;
  return [local, remote].flatMap((snapshot) => {
    const copies = Array.from({ length: 300 }, () => snapshot.copy());
    return [copies[0], copies[1], copies[299]];
  });
}

const evaluate = (source: string) => new Function(`return ${source}`)();

describe('a hit is what the loader gave', () => {
  it.each<[string, unknown]>([
    ['undefined', undefined],
    ['falsy values', [null, 0, '', false]],
    ['undefined fields and items', { a: undefined, b: [undefined] }],
    ['holes', Object.assign(new Array(5), { 1: 'a' })],
    ['special numbers', [NaN, Infinity, -Infinity, -0, 5e-324]],
    ['a bare -0', -0],
    ['BigInt', [0n, -(2n ** 80n)]],
    ['Date', { at: new Date(1_700_000_000_123) }],
    ['Map', new Map<unknown, unknown>([[{ id: 1 }, new Set([1n, 'a'])]])],
    ['Buffer', [Buffer.from('hello').subarray(1), Buffer.alloc(0)]],
    ['typed arrays', [new Float64Array([NaN, -0]), new Uint16Array([1, 2, 3]).subarray(1), new BigInt64Array([-1n])]],
    ['ArrayBuffer', new Uint8Array([1, 2]).buffer],
    ['RegExp', Object.assign(/a\/[/]b/giu, { lastIndex: 2 })],
    ['URL', new URL('https://example.com/a?b=1#c')],
    ['lone surrogates', { '\ud800': '\udfff' }],
    ['data that looks like the format', ['~Date', 1, ['~ref', 0], '~']],
    ['a string that starts like the format', '~["~undefined"]'],
    ['keys that look like code', { '"}; throw 1; //': 1, '\u2028${x}`\\': { '': 2 }, 7: 3 }],
  ])('keeps %s', (_, value) => {
    for (const hit of hits(value)) expect(hit).toStrictEqual(value);
  });

  it('keeps an invalid Date', () => {
    for (const hit of hits(new Date(NaN))) expect(hit.getTime()).toBeNaN();
  });

  it("keeps the Dates of jest's fake timers, which an app's own tests may use", () => {
    jest.useFakeTimers({ now: 5 });
    try {
      for (const hit of hits({ at: new Date() })) expect(hit).toStrictEqual({ at: new Date(5) });
      expect(new ValueCodec([]).capture(new Date()).frozen()).toEqual(new Date(5));
    } finally {
      jest.useRealTimers();
    }
  });

  it('keeps the named properties of an array, as a database driver adds them', () => {
    for (const hit of hits(Object.assign([1], { count: 7 }))) expect({ ...hit }).toEqual({ 0: 1, count: 7 });
  });

  it('keeps a huge empty array without making room for it', () => {
    for (const hit of hits(new Array(2 ** 32 - 1))) expect([hit.length, Object.keys(hit)]).toEqual([2 ** 32 - 1, []]);
  });

  it('keeps objects with no prototype, also as Fastify makes them', () => {
    for (const value of [Object.create(null), Object.create(Object.create(null))]) {
      for (const hit of hits(Object.assign(value, { a: 1 }))) {
        expect([Object.getPrototypeOf(hit), hit.a]).toEqual([null, 1]);
      }
    }
  });

  it.each([{}, { at: new Date(0) }])('keeps an own "__proto__" key as data beside %j', (rest) => {
    for (const hit of hits({ ...JSON.parse('{"__proto__":{"admin":true}}'), ...rest })) {
      expect(Object.getOwnPropertyDescriptor(hit, '__proto__')?.value).toEqual({ admin: true });
      expect(hit.admin).toBeUndefined();
    }
  });

  it('keeps shared references and cycles', () => {
    const parent: any = { children: new Map(), at: new Date(1) };
    parent.children.set(parent, [{ parent, at: parent.at }]);
    for (const hit of hits(parent)) {
      expect(hit.children.get(hit)[0].parent).toBe(hit);
      expect(hit.children.get(hit)[0].at).toBe(hit.at);
    }
  });

  it('stores a graph with 2^100 paths in linear space', () => {
    let node: object = {};
    for (let level = 0; level < 100; level++) node = { left: node, right: node };
    const snapshot = new ValueCodec([]).capture(node);
    expect(snapshot.text.length).toBeLessThan(4000);
    expect(snapshot.matches(snapshot.copy())).toBe(true);
  });

  it("keeps another realm's built-ins as this realm's", () => {
    const foreign = runInNewContext('({ list: [new Date(1), new Map([[1, /a/]])], error: new TypeError("no") })');
    for (const hit of hits(foreign)) {
      expect(hit).toStrictEqual({ list: [new Date(1), new Map([[1, /a/]])], error: new TypeError('no') });
      expect(hit.error).toBeInstanceOf(TypeError);
    }
  });

  it('ignores what happens to the value after it was captured', () => {
    const value = { list: [1], at: new Date(1) };
    const snapshot = new ValueCodec([]).capture(value);
    value.list.push(2);
    value.at.setTime(2);
    expect(snapshot.copy()).toEqual({ list: [1], at: new Date(1) });
  });
});

describe('classes', () => {
  class Product {
    static #made = 0;
    colour = '#fff';
    constructor(public name: string) {
      Product.#made++;
    }
    static get made() {
      return Product.#made;
    }
    toJSON() {
      return 'not the fields';
    }
  }

  it('rebuilds an instance from its fields, without its constructor or toJSON', () => {
    const product = new Product('saw');
    const made = Product.made;
    for (const hit of hits(product, [Product])) expect(hit).toStrictEqual(product);
    expect(Product.made).toBe(made);
  });

  it('misses until it has met the class', () => {
    const { text } = new ValueCodec([]).capture([new Product('saw')]);
    const fresh = new ValueCodec([]);
    expect(fresh.restore(text)).toBeUndefined();
    fresh.capture(new Product('axe'));
    expect(fresh.restore(text)?.copy()).toStrictEqual([new Product('saw')]);
  });

  it("does not run a prototype's setter for a field of the same name", () => {
    const Guarded = evaluate('class Guarded { name; set name(_) { throw new Error("ran"); } }');
    const value = Object.defineProperty(new Guarded(), 'name', { value: 'a', enumerable: true });
    for (const hit of hits(value, [Guarded])) expect(hit.name).toBe('a');
  });

  it('keeps subclasses of Array, Map, Set and Date', () => {
    class Page extends Array<number> {
      total = 9;
    }
    class Rows extends Array<number> {}
    class Index extends Map<number, number> {}
    class Ids extends Set<number> {}
    class Day extends Date {}
    const value = [Page.of(1), Rows.of(1, 2), new Index([[1, 2]]), new Ids([1]), new Day(5)];
    for (const hit of hits(value, [Page, Rows, Index, Ids, Day])) {
      expect(hit).toStrictEqual(value);
      expect(hit.map((part: object) => part.constructor)).toEqual([Page, Rows, Index, Ids, Day]);
      expect(hit[0].total).toBe(9);
    }
  });

  it.each([
    ['class User { a() {} }', 'class User { b() {} }'],
    ['(Base => class User extends Base {})(class A {})', '(Base => class User extends Base {})(class B {})'],
  ])('tells %s from %s', (...sources) => {
    const [One, Other] = sources.map(evaluate);
    for (const hit of hits([new One(), new Other()], [Other, One])) {
      expect([hit[0] instanceof One, hit[1] instanceof Other]).toEqual([true, true]);
    }
    expect(new ValueCodec([Other]).restore(new ValueCodec([]).capture(new One()).text)).toBeUndefined();
  });

  it('refuses two classes of one name and source, and leaves what it holds as it was', () => {
    const [One, Twin] = ['class User {}', 'class User {}'].map(evaluate);
    const codec = new ValueCodec([]);
    const held = codec.capture(new One());
    for (const User of [Twin, One]) expect(() => codec.capture(new User())).toThrow(/same name and source/);
    expect(codec.restore(held.text)).toBeUndefined();
    expect(held.copy()).toBeInstanceOf(One);
  });

  it('stops learning at 10,000 classes', () => {
    const named = (name: string) => ({ [name]: class {} })[name]!;
    const codec = new ValueCodec(Array.from({ length: 10_000 }, (_, index) => named(`C${index}`)));
    expect(() => codec.capture(new (named('Late'))())).toThrow(/10000 are known/);
  });
});

describe('errors', () => {
  it("keeps a Nest exception's class, message, fields and cause", () => {
    const error = new NotFoundException('No such product', { cause: new RangeError('id') });
    for (const hit of hits(error, [HttpException, NotFoundException])) {
      expect(hit).toBeInstanceOf(NotFoundException);
      expect(types.isNativeError(hit)).toBe(true);
      expect([hit.message, hit.getStatus(), hit.getResponse()]).toEqual([error.message, 404, error.getResponse()]);
      expect(hit.cause).toBeInstanceOf(RangeError);
      expect(Object.keys(hit)).toEqual(Object.keys(error));
    }
  });

  it('keeps hidden what was hidden', () => {
    for (const hit of hits(new AggregateError([new Error('a')], 'all', { cause: 1 }))) {
      expect([Object.keys(hit), hit.message, hit.cause, hit.errors[0].message]).toEqual([[], 'all', 1, 'a']);
    }
  });

  it('stores no stack, and leaves the stacks of other errors alone', () => {
    const { stackTraceLimit } = Error;
    const snapshot = new ValueCodec([]).capture(new TypeError('gone'));
    expect(snapshot.text).not.toContain('codec.spec');
    expect((snapshot.copy() as Error).stack).toBe('TypeError: gone');
    expect(Error.stackTraceLimit).toBe(stackTraceLimit);
  });
});

describe('the "types" option', () => {
  const codec = { type: Date, encode: String, decode: String };

  it('takes classes and codecs', () => {
    expect(TYPES_RULE.accepts([class {}, codec])).toBe(true);
  });

  it.each([Date, [undefined], new Array(1), [() => 1], ['Date'], [{ ...codec, decode: 1 }]].map((bad) => [bad]))(
    'rejects %p',
    (bad) => expect(TYPES_RULE.accepts(bad)).toBe(false),
  );
});
