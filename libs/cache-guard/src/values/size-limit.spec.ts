import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { ValueCodec } from './codec.js';

const codec = new ValueCodec([]);

describe('a capture with a size limit', () => {
  it.each<[string, (size: number) => unknown]>([
    ['a string', (size) => 'x'.repeat(size)],
    ['strings at any depth', (size) => ({ a: ['x'.repeat(size - 2)], b: new Map([['y', new Set(['z'])]]) })],
    ['binary data', (size) => [Buffer.alloc(size - 8), new Float64Array(1)]],
  ])('takes %s up to the limit, and no further', (_, make) => {
    expect(codec.capture(make(100), 100)?.text).toBe(codec.capture(make(100)).text);
    expect(codec.capture(make(101), 100)).toBeUndefined();
  });

  it('never turns away a value whose text would fit', () => {
    const values = fc.anything({ withMap: true, withSet: true, withTypedArray: true, stringUnit: 'binary' });
    const property = fc.property(values, (value) => {
      const { text } = codec.capture([value, value]);
      expect(codec.capture([value, value], Buffer.byteLength(text))?.text).toBe(text);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});
