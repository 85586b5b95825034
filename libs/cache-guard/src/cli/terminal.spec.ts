import { PassThrough } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { Terminal, duration, shown, size } from './terminal.js';

async function progressOn(isTTY: boolean): Promise<string> {
  const stderr = Object.assign(new PassThrough(), { isTTY });
  async function* steps() {
    for (let step = 0; step < 25; step++) yield { isStep: true, entries: [], others: [] };
  }
  for await (const page of new Terminal(new PassThrough(), stderr).track(steps())) expect(page.isStep).toBe(true);
  return String(stderr.read() ?? '');
}

describe("the command's output", () => {
  it('shows progress on a terminal, and wipes it at the end', async () => {
    expect(await progressOn(true)).toMatch(/10,000 keys.*20,000 keys so far\r\r +\r$/s);
    expect(await progressOn(false)).toBe('');
  });

  it('quotes only the names that would be unsafe or unclear', () => {
    for (const plain of ['product:1', 'Catalog.find:"a b"', 'käse 😀']) expect(shown(plain)).toBe(plain);
    for (const odd of ['', ' a', '"a"', 'a\nb', '\u009b', '\u{e0041}']) {
      expect(shown(odd)).toMatch(/^"[ -~]*"$/);
      expect(JSON.parse(shown(odd))).toBe(odd);
    }
  });

  it('rounds sizes and times', () => {
    expect([0, 1023, 1536, 2 ** 30].map(size)).toEqual(['0 B', '1023 B', '1.5 KiB', '1.0 GiB']);
    expect([12, 1999, 61_000, 3_600_000, 9e7].map(duration)).toEqual(['12 ms', '1 s', '1 min 1 s', '1 h', '1 d 1 h']);
  });
});
