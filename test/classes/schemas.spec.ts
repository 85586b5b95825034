import { describe, expect, it } from '@jest/globals';
import { NotFoundException } from '@nestjs/common';
import { ValueCodec } from '../../libs/cache-guard/src/values/codec.js';
import { argumentsKey } from '../../libs/cache-guard/src/values/keys.js';
import { times } from '../support/row.js';
import { COMPILERS, make, userOf } from './compilers.js';

const ES2021 = COMPILERS['tsc for ES2021']!;
const stored = (value: unknown) => new ValueCodec([]).capture(value).text;

/** Whether a cache that has met only `own` reads what another stored. */
function reads(own: unknown, other: unknown): boolean {
  const codec = new ValueCodec([]);
  codec.capture(own);
  return codec.restore(stored(other)) !== undefined;
}

describe.each(Object.entries(COMPILERS))('classes built by %s', (_, compile) => {
  it.each([
    ['a group', (n: number) => `export class User { @Expose({ groups: ['g${n}'] }) a: number }`],
    ['a transform', (n: number) => `export class User { @Transform(() => ${n}) a: number }`],
    ['a rule for the class', (n: number) => `@${n ? 'Exclude' : 'Expose'}() export class User { a: number }`],
    ['metadata of a field', (n: number) => `export class User { @Reflect.metadata('hide', ${n}) a: number }`],
    ['metadata of the class', (n: number) => `@Reflect.metadata('hide', ['f${n}']) export class User { a: number }`],
    ['a method', (n: number) => `export class User { toJSON() { return ${n} } }`],
    ['a getter', (n: number) => `export class User { get b() { return ${n} } }`],
    ['a mixin', (n: number) => `export class User {}; Object.assign(User.prototype, { toJSON: () => ${n} })`],
    [
      "a parent's rule",
      (n: number) => `class Base { @${n ? 'Exclude' : 'Column'}() a: number } export class User extends Base {}`,
    ],
  ])('are told apart by %s', (_, source) => {
    const [one, same, twin] = [0, 0, 1].map((n) => make(userOf(compile, source(n)), { a: 1 }));
    expect([reads(one, same), reads(one, twin), reads(twin, one)]).toEqual([true, false, false]);
  });

  it('are misses with a field that is gone, however deep', () => {
    const [Old, New] = ['a', 'b'].map((name) => userOf(compile, `export class User { @Column() ${name}: number }`));
    const nest = (user: unknown) => ({ list: [new Map([[1, new Error('', { cause: user })]])] });
    expect(reads(make(New, { b: 1 }), nest(make(Old, { a: 1 })))).toBe(false);
    expect(reads(make(New, { b: 1 }), nest(make(New, { b: 2 })))).toBe(true);
  });

  it('are refused with #private state', () => {
    const User = userOf(compile, 'export class User { #a = Math.random(); get a() { return this.#a } }');
    expect(() => stored(new User())).toThrow(/#private/);
  });
});

it("a class that sets its fields with a helper such as lodash's is not taken for one with private state", () => {
  const User = new Function('return class User { put(v) { _.set(this, path(), v); Reflect.set(this, k, v) } }')();
  expect(() => stored(new User())).not.toThrow();
});

describe('fields', () => {
  it.each([NotFoundException, Array])('count on a subclass of %p', (Base: any) => {
    class Sub extends Base {}
    expect(reads(make(Sub, { hash: 1 }), make(Sub, { password: 1 }))).toBe(false);
    expect(reads(make(Sub, { hash: 1 }), make(Sub, { hash: 2 }))).toBe(true);
  });

  it('do not count on the built-in errors, nor do the items of an array', () => {
    class Page extends Array {}
    expect(reads(null, make(TypeError, { code: 1 }))).toBe(true);
    expect(reads(make(Page, { total: 0 }), make(Page, { 0: 'a', total: 1 }))).toBe(true);
  });

  it('are read from the source only where it declares them', () => {
    const User = new Function(`return class User { a; /* } */ b = { x: '}' }
      c
      static d; constructor(e) { e = 1; this.f = e; this.g === e } h() {} i }`)();
    const isKnown = (name: string) =>
      new ValueCodec([User]).restore(stored(Object.setPrototypeOf({ [name]: 1 }, User.prototype))) !== undefined;
    expect([...'abcdefghix'].filter(isKnown).join('')).toBe('abcfi');
  });

  it('may differ in their decorators from one instance to the next', () => {
    const User = userOf(ES2021, `export class User { @Reflect.metadata('hide', 1) a: any; @Column() b: any }`);
    const value = [{ a: make(User, { b: 1 }) }, { b: 1 }, { b: 2 }, { a: 1 }, { a: 2 }].map((row) => make(User, row));
    expect(new ValueCodec([User]).restore(stored(value))?.copy()).toStrictEqual(value);
  });

  it.each([
    ['export class User {}', true],
    ['export class User { @Column() id: number }', false],
  ])('are remembered up to a limit in %s (then a dictionary: %p)', (source, isDictionary) => {
    const User = userOf(ES2021, source);
    const codec = new ValueCodec([]);
    const texts = times(5000, (id) => codec.capture(make(User, { id, [`name${id}`]: 1 })).text);
    expect(codec.classes.of(new User()).schema!['known'].size).toBeLessThanOrEqual(1000);
    expect(codec.restore(texts.at(-1)!)).toBeDefined();
    expect(codec.restore(stored(make(User, { password: 1 }))) !== undefined).toBe(isDictionary);
  });
});

describe('a class with its own encoding', () => {
  class Money {
    cents = 250;
  }
  const decode = () => new Money();

  it('is a miss once its "encode" has changed', () => {
    const cents = () => new ValueCodec([{ type: Money, encode: (money) => money.cents, decode }]);
    const euros = new ValueCodec([{ type: Money, encode: (money) => money.cents / 100, decode }]);
    const { text } = cents().capture([new Money(), new Money()]);
    expect([cents().restore(text) !== undefined, euros.restore(text) !== undefined]).toEqual([true, false]);
  });

  it('is a miss once its decorators have changed', () => {
    const [old, renamed] = ['a', 'b'].map((name) => {
      const type = userOf(ES2021, `export class User { @Exclude() ${name}: number }`);
      return { type, encode: (user: object) => ({ ...user }), decode: (fields: object) => make(type, fields) };
    });
    const { text } = new ValueCodec([old!]).capture(make(old!.type, { a: 1 }));
    expect(new ValueCodec([renamed!]).restore(text)).toBeUndefined();
  });
});

it('a default key holds nothing of the decorators', () => {
  const User = userOf(ES2021, 'export class User { @Exclude() a: number }');
  expect(argumentsKey([make(User, { a: 1 })])).toMatch(/^\["~class","User#[\w-]{12}",\{"a":1\}\]$/);
});
