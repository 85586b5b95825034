import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ValueCodec } from './codec.js';
import { argumentsKey } from './keys.js';

class Cat {}
class Dog {}

const RUNS = { seed: 20_270_101, numRuns: 600 };
const awkward = fc.constantFrom('', '~', '~ref', '~Date', '__proto__', 'constructor', 'toJSON', '0', '\ud800', '","');
const text = fc.oneof(awkward, fc.string({ maxLength: 3 }));
const leaf = fc.oneof(
  fc.constantFrom(undefined, null, true, 0, -0, 1, NaN),
  fc.double(),
  fc.bigInt(),
  text,
  fc.date(),
  fc.uint8Array({ maxLength: 4 }).map((bytes) => Buffer.from(bytes)),
  fc.int16Array({ maxLength: 4 }),
);
const { tree } = fc.letrec((tie) => {
  const items = fc.array(tie('tree'), { maxLength: 4 });
  const entries = fc.array(fc.tuple(text, tie('tree')), { maxLength: 4 });
  const prototype = fc.constantFrom(Object.prototype, Object.prototype, null, Cat.prototype, Dog.prototype);
  return {
    tree: fc.oneof(
      { maxDepth: 4 },
      leaf,
      items,
      fc.sparseArray(tie('tree'), { maxLength: 4 }),
      items.map((list) => new Set(list)),
      fc.array(fc.tuple(tie('tree'), tie('tree')), { maxLength: 3 }).map((list) => new Map(list)),
      fc.tuple(entries, prototype).map(([list, parent]) => Object.setPrototypeOf(Object.fromEntries(list), parent)),
      tie('tree').map((cause) => new RangeError('failed', { cause })),
    ),
  };
});

/** Trees with extra links between their objects, which make shared references and cycles. */
const graph = fc.tuple(tree, fc.array(fc.tuple(fc.nat(), fc.nat()), { maxLength: 3 })).map(([root, links]) => {
  const { objects } = survey(root);
  for (const [from, to] of objects.length > 0 ? links : []) {
    const [owner, target] = [objects[from % objects.length], objects[to % objects.length]];
    if (owner instanceof Set) owner.add(target);
    else if (owner instanceof Map) owner.set(target, target);
    else if (!(owner instanceof Date || ArrayBuffer.isView(owner))) owner.link = target;
  }
  return root;
});

/** Everything that can be observed of a value, found without the code under test. */
function survey(root: unknown, order = (keys: string[]) => keys) {
  const objects: any[] = [];
  const show = (value: any): unknown => {
    if (typeof value !== 'object' || value === null) return [typeof value, Object.is(value, -0) ? '-0' : `${value}`];
    if (objects.includes(value)) return objects.indexOf(value);
    objects.push(value);
    const keys = order(Object.getOwnPropertyNames(value).filter((key) => key !== 'stack'));
    return [
      Object.getPrototypeOf(value)?.constructor.name,
      value instanceof Date ? `${value.getTime()}` : null,
      value instanceof Map || value instanceof Set ? [...value].map(value instanceof Map ? showEach : show) : null,
      keys.map((key) => [key, Object.keys(value).includes(key), show(value[key])]),
    ];
  };
  const showEach = (values: any) => values.map(show);
  return { facts: JSON.stringify(show(root)), objects };
}

describe('for any keepable value', () => {
  // Shared between runs, so that the common shapes get compiled on the way.
  const [writer, reader] = [new ValueCodec([]), new ValueCodec([Dog, Cat])];

  it('L1 and Redis give it back, and recognise it', () => {
    const law = fc.property(graph, (value) => {
      const local = writer.capture(value);
      const { text } = local;
      reader.capture(value); // It reads only the fields that it has seen.
      for (const snapshot of [local, reader.restore(Buffer.from(text).toString())!]) {
        const copies = Array.from({ length: 100 }, () => snapshot.copy());
        for (const copy of [copies[0], copies[1], copies[99]]) expect(survey(copy).facts).toBe(survey(value).facts);
        expect(writer.capture(snapshot.frozen()).text).toBe(text);
        // An own toJSON is one of the doubts.
        expect(snapshot.matches(copies[0]) || text.includes('"toJSON":')).toBe(true);
      }
    });
    fc.assert(law, RUNS);
  });

  it('no two copies have an object in common', () => {
    const law = fc.property(graph, (value) => {
      const local = writer.capture(value);
      const { text } = local;
      reader.capture(value);
      const remote = reader.restore(text)!;
      const all = [value, local.copy(), local.copy(), local.frozen(), remote.copy(), remote.frozen(), remote.copy()];
      const objects = all.flatMap((copy) => survey(copy).objects);
      expect(new Set(objects).size).toBe(objects.length);
      for (const view of objects.filter(ArrayBuffer.isView)) (view as Buffer).fill(7);
      expect(writer.capture(local.copy()).text).toBe(text);
    });
    fc.assert(law, RUNS);
  });

  it('no other value matches it', () => {
    const values = fc.sample(tree, RUNS);
    const facts = values.map((value) => survey(value).facts);
    values.forEach((value, index) => {
      const snapshot = writer.capture(value);
      expect(facts.filter((other, at) => other !== facts[index] && snapshot.matches(values[at]))).toEqual([]);
    });
  });
});

describe('for any arguments', () => {
  it('two lists have one key exactly when they differ in nothing but key order', () => {
    const lists = fc.sample(fc.array(tree, { maxLength: 2 }), { ...RUNS, numRuns: 5000 });
    const facts = lists.map((args) => survey(args, (keys) => keys.sort()).facts);
    const keys = lists.map((args) => argumentsKey(args));
    const pairs = new Set(keys.map((key, index) => JSON.stringify([key, facts[index]])));
    expect([new Set(keys).size, new Set(facts).size]).toEqual([pairs.size, pairs.size]);
  });
});

describe('for any damaged text', () => {
  const codec = new ValueCodec([Cat, Dog]);
  const tags = ['~ref', '~class', '~custom', '~Array', '~Error', '~Map', '~Set', '~Date', '~Buffer', '~RegExp', '~URL'];
  const catId = JSON.parse(codec.capture(new Cat()).text.slice(1))[1];
  const { node } = fc.letrec((tie) => ({
    node: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, 0, 1, -1, 2 ** 32, 'a', catId),
      fc.dictionary(fc.oneof(awkward, fc.constantFrom('length', 'message', 'stack')), tie('node'), { maxKeys: 2 }),
      fc.array(tie('node'), { maxLength: 2 }),
      fc.tuple(fc.constantFrom(...tags), fc.array(tie('node'), { maxLength: 2 })).map(([tag, rest]) => [tag, ...rest]),
    ),
  }));
  const forged = node.map((root) => `~${JSON.stringify(root)}`);
  const edited = fc.tuple(graph, fc.nat(), fc.nat(3), fc.constantFrom('', '0', '9', '"', '[', ']', ',', '~'));
  const damaged = edited.map(([value, place, cut, insert]) => {
    const stored = codec.capture(value).text;
    return stored.slice(0, place % stored.length) + insert + stored.slice((place % stored.length) + cut);
  });

  it('restore gives a miss or a snapshot that works, and pollutes no prototype', () => {
    const prototypes = () => [Object, Array, Error, Cat].map(({ prototype }) => Reflect.ownKeys(prototype));
    const before = prototypes();
    let readable = 0;
    const law = fc.property(fc.oneof(forged, damaged, fc.string()), (stored) => {
      const snapshot = codec.restore(stored);
      if (snapshot === undefined) return;
      readable++;
      expect(survey(snapshot.copy()).facts).toBe(survey(snapshot.copy()).facts);
      snapshot.matches(snapshot.copy());
      snapshot.frozen();
    });
    fc.assert(law, { ...RUNS, numRuns: 6000 });
    expect(readable).toBeGreaterThan(500);
    expect(prototypes()).toEqual(before);
  });
});
