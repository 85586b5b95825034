import { describe, expect, it } from '@jest/globals';
import { SetMap, TransientMap } from './collections.js';

describe('a set map', () => {
  it('holds each value of a key once, and no empty set', () => {
    const map = new SetMap<number>();
    for (const value of [1, 2, 2]) map.add('a', value);
    map.add('b', 3);
    expect([...map.values()]).toEqual([1, 2, 3]);
    map.delete('a', 1);
    map.delete('b', 3);
    expect([[...map.get('a')], [...map.get('b')], map['sets'].size]).toEqual([[2], [], 1]);
  });
});

describe('a transient map', () => {
  it('loses and revives nothing as it moves to new maps', () => {
    const map = new TransientMap<number, number>();
    const first = map['map'];
    const keys = Array.from({ length: 2000 }, (_, key) => key);
    for (const key of keys) {
      map.set(key, key);
      if (key % 2 === 1) map.delete(key - 1);
    }
    expect(map['map']).not.toBe(first);
    expect(keys.map((key) => map.get(key))).toEqual(keys.map((key) => (key % 2 === 1 ? key : undefined)));
  });
});
