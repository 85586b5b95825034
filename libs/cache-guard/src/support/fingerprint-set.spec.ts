import { describe, expect, it } from '@jest/globals';
import { FingerprintSet } from './fingerprint-set.js';

const TEXTS = Array.from({ length: 5000 }, (_, id) => `row:${id}`);

describe('FingerprintSet', () => {
  it('knows every text that it has seen, also after it has grown', () => {
    const set = new FingerprintSet();
    expect(TEXTS.filter((text) => set.add(text))).toEqual(TEXTS);
    expect(TEXTS.filter((text) => set.add(text))).toEqual([]);
  });

  it('forgets when it is full, and never takes a new text for an old one', () => {
    const set = new FingerprintSet(2048);
    expect(TEXTS.filter((text) => set.add(text))).toEqual(TEXTS);
    expect([set.add(TEXTS[0]!), set.add(TEXTS.at(-1)!)]).toEqual([true, false]);
  });
});
