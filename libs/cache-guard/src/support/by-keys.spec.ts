import { describe, expect, it } from '@jest/globals';
import { byKeys } from './collections.js';

describe('byKeys', () => {
  it('derives again only for other keys than the last, or the same in another order', () => {
    const derived = [];
    const textOf = byKeys((keys) => (derived.push(keys.join()), keys.join()));
    const holders = [{}, { a: 1, b: 2 }, { a: 3, b: 4 }, { b: 1, a: 2 }, { b: 1 }, { b: 1, c: 2 }, { b: 1, d: 2 }, {}];

    expect(holders.map(textOf)).toEqual(holders.map((holder) => Object.keys(holder).join()));
    expect(derived).toEqual(['', 'a,b', 'b,a', 'b', 'b,c', 'b,d', '']);
  });
});
