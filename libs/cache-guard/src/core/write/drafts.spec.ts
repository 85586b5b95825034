import { describe, expect, it } from '@jest/globals';
import { SystemClock } from '../../support/clock.js';
import { Log } from '../../support/log.js';
import { INDEPENDENT } from '../model/dependencies.js';
import type { Group } from '../policy/group.js';
import type { AnyPolicy } from '../policy/policy-options.js';
import { Policy } from '../policy/policy.js';
import { CacheState } from '../state.js';
import { draftOf as makeDraft } from './drafts.js';

/** Values may have 100 bytes, and jitter takes half of its range. */
function draftOf(options: AnyPolicy, value: unknown, { inherited = INDEPENDENT, isShared = false }: any = {}) {
  const warnings: string[] = [];
  const log = new Log({ log() {}, warn: (text) => warnings.push(text) });
  const policy = new Policy(options, { jitter: 0 }, { name: 'user' } as Group, 'a test');
  const state = new CacheState({ maxValueBytes: 100 }, { log, clock: new SystemClock(), random: () => 0.5 });
  const source: any = { inherited, context: {}, loadMs: 0 };
  const cacheKey = { key: 'user:7', variant: '', id: 'user:7', cacheable: true };
  const draft = makeDraft(state, { cacheKey, policy, args: [7] }, value, false, source, isShared);
  return { ...(typeof draft === 'object' ? draft : undefined), warnings };
}

const fail = (): never => {
  throw new Error('broken');
};

describe('a draft', () => {
  it.each<[AnyPolicy, unknown, number[]]>([
    [{ logicalTtl: 100, ttl: 1000, staleIfError: 7, jitter: 0.2 }, 1, [90, 900, 907]],
    [{ ttl: (seconds) => `${seconds}s`, jitter: '1s' }, 3, [2850, 2850, 2850]],
    [{ ttl: 3000, jitter: '1s' }, 3, [3500, 3500, 3500]],
    [{ ttl: () => -5 }, 3, [0, 0, 0]],
    [{ ttl: 'never', jitter: 0.2 }, 1, [Infinity, Infinity, Infinity]],
    [{ ttl: '1h' }, null, [60_000, 60_000, 60_000]],
    [{ ttl: 500 }, undefined, [500, 500, 500]],
    [{ ttl: fail }, null, [60_000, 60_000, 60_000]],
    [{ notFoundTtl: 100, jitter: '1h' }, null, [150, 150, 150]],
    [{ notFoundTtl: 0, staleIfError: 7 }, null, [0, 0, 0]],
    [{ unless: (value) => value === 1 }, 1, [0, 0, 0]],
  ])('under %p for %p is fresh, lives and is kept for %p ms', (options, value, [freshMs, lifeMs, keepMs]) => {
    expect(draftOf(options, value)).toMatchObject({ freshMs, lifeMs, keepMs, warnings: [] });
  });

  it('says when it was built from too much to list', () => {
    const draft = draftOf({}, 1, { inherited: { tags: [], builtFrom: 'everything' } });
    expect(draft.warnings).toEqual([expect.stringContaining('memory only')]);
  });

  it('has its own tags and the dependencies of what it was built from', () => {
    const inherited = { tags: ['id:7', 'inner'], builtFrom: ['source'] };
    const draft = draftOf({ tags: (name, id) => [name, `id:${id}`] }, 'ann', { inherited });
    expect(draft).toMatchObject({ tags: ['ann', 'id:7', 'inner'], builtFrom: ['source'] });
  });

  it.each<[string, AnyPolicy, string]>([
    ['"tags" function failed', { tags: () => [1] as never }, ''],
    ['"unless" function failed', { unless: fail }, ''],
    ['"ttl" function failed', { ttl: () => 'soon' }, ''],
    ['1001 tags', { tags: Array.from({ length: 1001 }, (_, index) => `${index}`) }, ''],
    ['over 100 bytes', {}, '€'.repeat(40)],
  ])('is not kept, with the warning: %s', (warning, options, value) => {
    expect(draftOf(options, value)).toMatchObject({ keepMs: 0, warnings: [expect.stringContaining(warning)] });
  });

  it('is not made of what cannot be copied, nor of a large value unless others wait for a copy', () => {
    const large = 'x'.repeat(101);
    expect(draftOf({}, { fail })).toEqual({ warnings: [expect.stringContaining('is a function')] });
    expect(draftOf({}, large)).toEqual({ warnings: [expect.stringContaining('over 100 bytes')] });
    const { snapshot, keepMs } = draftOf({}, large, { isShared: true });
    expect([snapshot?.copy(), keepMs]).toEqual([large, 0]);
  });
});
