import { Readable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { minifySync, transformSync } from '@swc/core';
import { transformSync as esbuild } from 'esbuild';
import { of } from 'rxjs';
import ts from 'typescript';
import { ValueCodec } from './codec.js';
import type { KnownType } from './classes/adapters.js';
import { UnkeepableValueError } from './encoder.js';

function refusalOf(value: unknown, known: KnownType[] = []): string {
  try {
    return `kept as ${new ValueCodec(known).capture(value).text}`;
  } catch (error) {
    expect(error).toBeInstanceOf(UnkeepableValueError);
    return (error as Error).message;
  }
}

const nested = (levels: number): unknown => (levels === 0 ? 1 : [nested(levels - 1)]);

class Secret {
  #code: unknown;
  constructor(code: unknown) {
    this.#code = code;
  }
  get code() {
    return this.#code;
  }
}
class Heir extends Secret {}
const Branded = new Function('return class Branded { #brand; static is(value) { return #brand in value; } }')();

describe('what cannot be kept faithfully', () => {
  it.each<[string, unknown]>([
    [' is a function', () => 1],
    [' is a symbol', Symbol('a')],
    [' has a symbol key', { [Symbol('a')]: 1 }],
    [' has a symbol key', Object.assign([], { [Symbol('a')]: 1 })],
    [' has a symbol key', Object.assign(new Error(), { [Symbol('a')]: 1 })],
    [' is a promise: await it first', Promise.resolve()],
    [' is a stream', Readable.from([])],
    [' is a stream', new ReadableStream()],
    [' is a stream', of(1)],
    [' is a proxy', new Proxy({}, {})],
    ['.total is a getter or setter', Object.defineProperty({}, 'total', { get: () => 1, enumerable: true })],
    ['[0] is a getter or setter', Object.defineProperty([0], 0, { get: () => 1 })],
    ['.hidden is not enumerable', Object.defineProperty({}, 'hidden', { value: 1 })],
    ['.meta is not enumerable', Object.defineProperty([1], 'meta', { value: 1 })],
    ['.toJSON is a function', { toJSON: () => 1 }],
    [' is an instance of Secret, which has #private state', new Secret(1)],
    [' is an instance of Heir, which has #private state', new Heir(1)],
    [' is an instance of Branded, which has #private state', new Branded()],
    [' is an instance of URLSearchParams', new URLSearchParams('a=1')],
    [' is an instance of WeakMap, whose state is inside the engine', new WeakMap()],
    [' is an instance of Number, whose', Object(1)],
    [' is an instance of DataView, whose', new DataView(new ArrayBuffer(1))],
    [' is an instance of NumberFormat, whose', new Intl.NumberFormat()],
    [' cannot be rebuilt', [].values()],
    [' cannot be rebuilt', Object.create({ inherited: 1 })],
    [' is a Date with properties of its own', Object.assign(new Date(), { zone: 'UTC' })],
    [' is a Map with properties of its own', Object.assign(new Map(), { total: 1 })],
    [' is a Buffer with properties of its own', Object.assign(Buffer.from('a'), { type: 'png' })],
    [' threw an error when it was read', Object.create(Date.prototype)],
  ])('is refused as "value.items[1]%s"', (message, part) => {
    expect(refusalOf({ items: [0, part] })).toContain(`value.items[1]${message}`);
  });

  it('names the cure', () => {
    expect(refusalOf(new Secret(1))).toContain('add { type, encode, decode } for its class to the "types" option');
  });

  const source = 'class Account { #pin = 1; check(pin) { return pin === this.#pin; } }';
  it.each([
    ['TypeScript', ts.transpile(source, { target: ts.ScriptTarget.ES2021 })],
    ['SWC', transformSync(source, { jsc: { target: 'es2021' } }).code],
    ['hand', 'const pins = new WeakMap(); class Account { check(pin) { return pin === pins.get(this); } }'],
  ])('sees private state that was moved to a WeakMap by %s', (_, code) => {
    expect(code).toContain('WeakMap');
    expect(refusalOf(new Function(`${code}; return new Account()`)())).toContain('#private state');
  });

  const STATE = `const all = new WeakMap();
    const of = (owner) => all.get(owner);
    const make = (type, pin) => { const made = new type(); all.set(made, { pin }); return made; };`;
  const getter = 'class A { #pin = 1; get pin() { return this.#pin; } }; globalThis.made = new A();';
  const minified = (code: string) => minifySync(code, { mangle: { toplevel: true }, compress: true }).code;
  it.each([
    ['a helper', 'class A { get pin() { return of(this)?.pin; } }'],
    ['an alias', 'class A { get pin() { const self = this; return all.get(self).pin; } }'],
    ['another member', 'class A { state() { return of(this); } get pin() { return this.state().pin; } }'],
    ['a method', 'class A { check(pin) { return of(this).pin === pin; } }'],
    ['a pattern', 'class A { check(given) { const { pin } = of(this); return pin === given; } }'],
    ['toJSON', 'class A { toJSON() { return { ...of(this) }; } }'],
    ['a parent', 'class B { get pin() { return of(this)?.pin; } } class A extends B {}'],
    ['an error', 'class A extends Error { get pin() { return of(this)?.pin; } }'],
    ['a WeakSet', 'class A { isAdmin() { return all.has(this); } }'],
    ['an added getter', "class A {} Object.defineProperty(A.prototype, 'pin', { get() { return of(this)?.pin; } });"],
    ['an added method', 'function A() {} A.prototype.pin = function () { return all.get(this); };'],
    ['a mixin', 'class A {} Object.setPrototypeOf(A.prototype, { get pin() { return of(this)?.pin; } });'],
  ])('sees state that is kept in a WeakMap, through %s', (_, code) => {
    expect(refusalOf(new Function(`${STATE} ${code}; return make(A, 1)`)())).toMatch(
      /private state|outside its fields/,
    );
  });

  it.each([
    ['TypeScript', minified(ts.transpile(getter, { target: ts.ScriptTarget.ES2015 }))],
    ['SWC', minified(transformSync(getter, { jsc: { target: 'es5' } }).code)],
    ['esbuild', esbuild(getter, { target: 'es2015', minify: true, format: 'iife' }).code],
  ])('sees a private field that %s has compiled and a minifier has renamed', (_, code) => {
    const made = new Function('globalThis', `${code}; return globalThis.made`)({});
    expect([made.pin, refusalOf(made)]).toEqual([1, expect.stringMatching(/private state|outside its fields/)]);
  });

  it('sees such state in a later instance than the first', () => {
    const code = `${STATE} class A { get pin() { return of(this)?.pin; } }; return [new A(), make(A, 1)]`;
    expect(refusalOf(new Function(code)())).toContain('value[1] is an instance of A, which keeps state outside');
  });

  it('keeps a class whose getters only compute, and leaves the instance as it was', () => {
    let runs = 0;
    const label = ({ name }: { name: string }) => ({ text: name });
    class Row {
      name = 'a';
      get plain() {
        return runs++;
      }
      get label() {
        return label(this);
      }
      get volatile() {
        return [label(this), Math.random()];
      }
      get lazy() {
        return Object.defineProperty(this, 'kept', { value: 1 });
      }
      get pending() {
        return Promise.reject(label(this));
      }
      get size() {
        return Object.keys(this).length;
      }
    }
    const row = new Row();
    expect((new ValueCodec([]).capture(row).copy() as Row).label).toEqual({ text: 'a' });
    expect([runs, Reflect.ownKeys(row)]).toEqual([0, ['name']]);
  });

  it('keeps a class that leaves a field out of a copy of itself', () => {
    const code = `class User {
      name = 'a';
      pin = 1;
      toJSON() { const { pin, ...shown } = structuredClone(this); return shown; }
    }; return new User()`;
    expect(JSON.stringify(new ValueCodec([]).capture(new Function(code)()).copy())).toBe('{"name":"a"}');
  });

  it('keeps 200 levels and refuses 201, or 100,000', () => {
    const codec = new ValueCodec([]);
    expect(codec.restore(codec.capture([nested(199), undefined]).text)?.copy()).toEqual([nested(199), undefined]);
    for (const deep of [nested(201), JSON.parse('['.repeat(100_000) + ']'.repeat(100_000))]) {
      expect(refusalOf(deep)).toBe(`value${'[0]'.repeat(12)}… is nested deeper than 200 levels: flatten it.`);
    }
  });

  it.each(['ann@example.com', '4111111111111111', 'sk_live_51Hx9', 'qZxKpLmWvRtYbN', 'a'.repeat(40), 'line\nbreak'])(
    'keeps the key %j out of the message',
    (key) => {
      expect(refusalOf({ byUser: { [key]: Symbol(key) } })).toMatch(/^value\.byUser\.<key> is a symbol:/);
      expect(refusalOf(new Map([[key, new Set([1, Symbol(key)])]]))).toMatch(/^value<value 0><item 1> is a symbol:/);
    },
  );
});

describe('a class with its own encoding', () => {
  const secrets = { type: Secret, encode: ({ code }: Secret) => code, decode: (code: unknown) => new Secret(code) };
  const fail = () => {
    throw new Error('the value is hunter2');
  };

  it('may encode to any keepable value, and each caller gets a new instance', () => {
    const secret = new Secret({ at: new Date(1) });
    const { text } = new ValueCodec([secrets]).capture([secret, secret]);
    const snapshot = new ValueCodec([secrets]).restore(text)!;
    const [first, second] = [snapshot.copy(), snapshot.copy()] as [any, any];
    expect(first[0].code).toEqual({ at: new Date(1) });
    expect(first[1]).toBe(first[0]);
    expect(second[0].code).not.toBe(first[0].code);
  });

  it('is a miss where the codec is missing or fails', () => {
    const { text } = new ValueCodec([secrets]).capture(new Secret(1));
    expect(new ValueCodec([Secret]).restore(text)).toBeUndefined();
    expect(new ValueCodec([{ ...secrets, decode: fail }]).restore(text)).toBeUndefined();
  });

  it.each<[string, object]>([
    ['threw an error when it was read or encoded', { encode: fail }],
    ['<encoded> is inside its own encoded form', { encode: (secret: Secret) => secret }],
    ['cannot be decoded again', { decode: fail }],
    ['cannot be decoded again', { decode: (code: unknown) => code }],
  ])('is refused at once if it %s', (message, fault) => {
    const refusal = refusalOf(new Secret(1), [{ ...secrets, ...fault }]);
    expect(refusal).toContain(message);
    expect(refusal).not.toContain('hunter2');
  });

  it('does not stand in for its subclasses', () => {
    expect(refusalOf(new Heir(1), [secrets])).toContain('only its parent class is in "types"');
  });
});
