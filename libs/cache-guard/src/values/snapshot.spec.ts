import { afterEach, describe, expect, it } from '@jest/globals';
import { ValueCodec } from './codec.js';

class Product {
  id = 1;
  zero = 0;
  tags = ['a', undefined];
  at = new Date(1);
  stock = new Map([['north', { count: 2 }]]);
  colours = new Set([{ name: 'red' }]);
}

const capture = (value: unknown) => new ValueCodec([]).capture(value);

describe('frozen()', () => {
  it('gives every caller one value, which equals the original and can be cached again', () => {
    const snapshot = capture(new Product());
    expect(snapshot.frozen()).toBe(snapshot.frozen());
    expect(snapshot.frozen()).toStrictEqual(new Product());
    expect(snapshot.matches(snapshot.frozen())).toBe(true);
    expect(capture(snapshot.frozen()).text).toBe(capture(new Product()).text);
  });

  it.each<(product: any) => unknown>([
    (product) => (product.id = 2),
    (product) => product.tags.push('b'),
    (product) => product.at.setUTCFullYear(2000),
    (product) => product.stock.set('south', {}),
    (product) => product.stock.clear(),
    (product) => product.stock.get('north').count++,
    (product) => product.colours.add(1),
    (product) => ([...product.colours][0].name = 'blue'),
  ])('throws on %s', (change) => {
    const snapshot = capture(new Product());
    expect(() => change(snapshot.frozen())).toThrow(/frozen|read only|not extensible/);
    expect(() => change(snapshot.copy())).not.toThrow();
  });

  it("freezes cycles and an error's cause", () => {
    const cause: any = {};
    cause.error = new Error('a', { cause });
    expect(Object.isFrozen((capture(cause.error).frozen() as Error).cause)).toBe(true);
  });

  it("never lets one caller's write to a Buffer reach another", () => {
    const snapshot = capture({ image: Buffer.from([1]) });
    const first = snapshot.frozen() as { image: Buffer };
    first.image[0] = 2;
    expect(Object.isFrozen(first)).toBe(true);
    expect(snapshot.frozen()).toEqual({ image: Buffer.from([1]) });
  });
});

describe.each([
  ['a new shape', 1],
  ['a compiled shape', 300],
])('matches(), for %s,', (_, copies) => {
  it.each<(product: any) => unknown>([
    (product) => (product.id = '1'),
    (product) => (product.zero = -0),
    (product) => (product.added = undefined),
    (product) => delete product.colours,
    (product) => Object.defineProperty(product, 'colours', { enumerable: false }),
    (product) => delete product.id && (product.id = 1),
    (product) => Object.setPrototypeOf(product, Object.prototype),
    (product) => Object.defineProperty(product, 'toJSON', { value: () => 1 }),
    (product) => (product.tags.toJSON = () => 1),
    (product) => product.tags.pop(),
    (product) => delete product.tags[1],
    (product) => product.at.setTime(2),
    (product) => (product.at = Object.create(Date.prototype)),
    (product) => product.stock.get('north').count++,
    (product) => product.colours.add(1),
  ])('notices %s', (change) => {
    const snapshot = capture(new Product());
    const product = Array.from({ length: copies }, () => snapshot.copy()).at(-1);
    expect(snapshot.matches(product)).toBe(true);
    change(product);
    expect(snapshot.matches(product)).toBe(false);
  });
});

describe('bytes', () => {
  it('grows with the text, and faster where the text is many small objects', () => {
    const objects = capture(Array.from({ length: 1000 }, () => ({})));
    const words = capture('a'.repeat(objects.text.length));
    expect(words.bytes).toBeGreaterThan(words.text.length);
    expect(objects.bytes).toBeGreaterThan(5 * words.bytes);
  });

  it('sees small arrays behind a long text, and two-byte text', () => {
    const arrays = Array.from({ length: 1000 }, (_, index) => [index]);
    const text = 'a [word] '.padEnd(500, 'and more ').repeat(100);
    expect(capture([text, arrays]).bytes).toBeGreaterThan(text.length + 0.8 * capture(arrays).bytes);
    expect(capture(`${text}€`).bytes).toBeGreaterThan(2 * text.length);
  });

  it.each([5, 500])('counts the memory behind each of %i small Buffers', (length) => {
    const each = (item: () => unknown) => capture(Array.from({ length }, item)).bytes / length;
    expect(each(() => Buffer.alloc(8))).toBeGreaterThan(each(() => new Date(1e12)) + 60);
  });

  it('lets go of the text once there is a plan', () => {
    const snapshot = capture({ id: 1 });
    for (let copies = 0; copies < 3; copies++) expect(snapshot.copy()).toEqual({ id: 1 });
    expect(() => snapshot.text).toThrow('copied');
    expect(snapshot.bytes).toBe(capture({ id: 1 }).bytes);
  });
});

describe('compiled copiers', () => {
  const RealFunction = Function;
  afterEach(() => void (globalThis.Function = RealFunction));

  function watchCompiling(allowed: boolean): string[] {
    const sources: string[] = [];
    globalThis.Function = new Proxy(RealFunction, {
      construct(target, args) {
        sources.push(args.at(-1));
        if (!allowed) throw new EvalError('Code generation from strings disallowed for this context');
        return new target(...args);
      },
    });
    return sources;
  }

  function copyEach(codec: ValueCodec, entries: number, copies: number, make: (index: number) => object) {
    for (let index = 0; index < entries; index++) {
      const snapshot = codec.capture(make(index));
      for (let copy = 1; copy < copies; copy++) snapshot.copy();
      expect(snapshot.copy()).toEqual(make(index));
    }
  }

  it('are made once for all the entries of a shape, and hold no values', () => {
    const sources = watchCompiling(true);
    copyEach(new ValueCodec([]), 500, 3, (id) => ({ id, name: 'hunter2' }));
    expect(sources).toHaveLength(1);
    expect(sources[0]).not.toContain('hunter2');
  });

  it('are not made for dictionaries, which do not push out the popular shapes either', () => {
    const sources = watchCompiling(true);
    const codec = new ValueCodec([]);
    copyEach(codec, 1, 300, (id) => ({ id }));
    copyEach(codec, 15_000, 3, (id) => ({ [`${String.fromCharCode(200 + id)}:${id}`]: 1 }));
    copyEach(codec, 1, 300, (id) => ({ id }));
    expect(sources).toHaveLength(1);
  });

  it('are done without where code generation is forbidden', () => {
    const sources = watchCompiling(false);
    copyEach(new ValueCodec([]), 2, 600, (id) => ({ id }));
    expect(sources).toHaveLength(1);
  });
});
