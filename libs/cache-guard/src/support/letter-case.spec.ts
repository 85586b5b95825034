import { expect, it } from '@jest/globals';
import { foldCase } from './letter-case.js';

it('gives every letter one spelling, which it leaves as it is', () => {
  const letters = Array.from({ length: 0x1f000 }, (_, code) => String.fromCodePoint(code));
  const spellingsOf = (text: string) => [text, text.toLowerCase(), text.toUpperCase(), foldCase(text)];
  const words = letters.filter((letter) => /\p{Cased}/u.test(letter)).flatMap((letter) => [letter, `a${letter}`]);
  expect(words.filter((word) => new Set(spellingsOf(word).map(foldCase)).size > 1)).toEqual([]);
});
