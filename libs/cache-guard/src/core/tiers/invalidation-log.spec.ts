import { describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { EVERYTHING, INDEPENDENT, type Dependencies } from '../model/dependencies.js';
import { InvalidationLog, type Fence } from './invalidation-log.js';

function times(count: number, action: (index: number) => void): void {
  for (let index = 0; index < count; index++) action(index);
}

describe('a fence', () => {
  it('breaks exactly when a list of all that was invalidated since it began says so', () => {
    const name = fc.constantFrom('a', 'b', 'c');
    const names = fc.subarray(['a', 'b', 'c']);
    const kind = fc.constantFrom('begin', 'begin', 'end', 'key', 'key', 'tag', 'all', 'flood', 'advance');
    const steps = fc.array(fc.tuple(kind, name, fc.nat()), { maxLength: 25, size: 'max' });
    const values = fc.record({ tags: names, builtFrom: fc.oneof(names, fc.constant(EVERYTHING)) });

    const property = fc.property(steps, fc.option(name, { nil: undefined }), values, (history, key, value) => {
      const { tags, builtFrom } = value as Dependencies;
      const breaks = ([kind, name]: string[]) =>
        kind === 'all' ||
        builtFrom === EVERYTHING ||
        (kind === 'tag' ? tags.includes(name!) : name === key || builtFrom.includes(name!));
      const log = new InvalidationLog();
      const open: { fence: Fence; heard: string[][] }[] = [];
      for (const [kind, name, index] of history) {
        if (kind === 'begin') open.push({ fence: log.begin(), heard: [] });
        else if (kind === 'end') open.splice(index % open.length, 1)[0]?.fence.end();
        else if (kind === 'advance') log.advance();
        else {
          if (kind === 'key') log.touchKey(name);
          if (kind === 'tag') log.touchTag(name);
          if (kind === 'all') log.touchAll();
          // Enough other keys to make the log prune.
          if (kind === 'flood') times(1000, (other) => log.touchKey(`${index}:${other}`));
          for (const { heard } of open) heard.push([kind, kind === 'flood' ? 'other' : name]);
        }
        const answers = open.map(({ fence }) => [fence.holds(key, { tags, builtFrom }), fence.isUnchallenged]);
        expect(answers).toEqual(open.map(({ heard }) => [!heard.some(breaks), heard.length === 0]));
      }
    });
    fc.assert(property, { seed: 1, numRuns: 300 });
  });

  it('can be ended twice without harm to another', () => {
    const log = new InvalidationLog();
    const [first, second] = [log.begin(), log.begin()];
    log.touchKey('a');
    times(2, () => first.end());
    expect(second.holds('a', INDEPENDENT)).toBe(false);
  });
});

describe('the invalidation log', () => {
  it('keeps only the keys that an open fence can ask about', () => {
    const log = new InvalidationLog();
    log.touchKey('unfenced');
    expect(log['keys'].size).toBe(0);

    let fence = log.begin();
    times(10_000, (index) => {
      log.touchKey(`key:${index}`);
      const next = log.begin();
      fence.end();
      fence = next;
    });
    expect(log['keys'].size).toBeLessThanOrEqual(1000);
    fence.end();
    expect(log['keys'].size).toBe(0);
  });

  it('breaks a fence rather than keep over a million keys for it', () => {
    const log = new InvalidationLog();
    const fence = log.begin();
    times(999_000, (index) => log.touchKey(`key:${index}`));
    expect(fence.holds('untouched', INDEPENDENT)).toBe(true);
    times(2000, (index) => log.touchKey(`more:${index}`));
    expect(fence.holds('untouched', INDEPENDENT)).toBe(false);
  });

  it('remembers 100,000 tags, and then counts any tag that was checked before them as invalidated', () => {
    const log = new InvalidationLog();
    times(100_000, (index) => log.touchTag(`tag:${index}`));
    expect([log.touchesTags(['tag:0'], 0), log.touchesTags(['untouched'], 0)]).toEqual([true, false]);

    log.touchTag('one more');
    expect(log.touchesTags(['untouched'], 49_999)).toBe(true);
    expect(log.touchesTags(['untouched'], 50_000)).toBe(false);
    expect(log.touchesTags([], 0)).toBe(false);
  });
});
