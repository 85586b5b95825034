import { describe, expect, it } from '@jest/globals';
import { Batcher, Tick, type Phase } from './batcher.js';

describe('batchers', () => {
  it("run a tick's writes before its reads, back to back, and give each request its own reply", async () => {
    const tick = new Tick();
    const runs: string[] = [];
    const batcher = (phase: Phase) =>
      new Batcher(tick, phase, async (requests: string[]) => {
        runs.push(`${phase} ${requests}`);
        queueMicrotask(() => runs.push('microtask'));
        return requests.map((request) => request.toUpperCase());
      });
    const [reads, writes] = [batcher('reads'), batcher('writes')];
    const first = reads.add('a');
    await Promise.resolve();
    const replies = await Promise.all([first, reads.addAll(['b', 'c']), reads.add('d'), writes.add('w')]);
    expect(replies).toEqual(['A', ['B', 'C'], 'D', 'W']);
    expect(runs).toEqual(['writes w', 'reads a,b,c,d', 'microtask', 'microtask']);
    expect(await reads.add('e')).toBe('E');
  });
});
