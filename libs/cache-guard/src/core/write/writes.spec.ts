import { describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { Log } from '../../support/log.js';
import { Cache } from '../cache.js';
import { INDEPENDENT } from '../model/dependencies.js';
import type { AnyPolicy } from '../policy/policy-options.js';
import { runPut } from './put.js';

const METADATA = { ...INDEPENDENT, thrown: false, notes: 0, freshMs: 9, lifeMs: 9, keepMs: 9, loadMs: 0, memory: true };

/** A memory-only cache, whose key "a" holds 'old'. */
async function setUp(options: AnyPolicy = {}) {
  const environment = { log: new Log({ log() {}, warn() {} }), clock: new ManualClock(), random: () => 0 };
  const cache = new Cache({}, environment);
  cache.context.close();
  const target = { cacheKey: cache.keys.of('a', ''), policy: cache.policies.forCall(options, 'set', 'a'), args: [] };
  await cache.writer.set(target, 'old');
  const valueOf = (variant = '') => cache.local.peek(cache.keys.id('a', variant))?.snapshot.copy();
  return { ...cache, cache, target, valueOf };
}

describe('the store, with no Redis', () => {
  it.each([
    ['keeps a current result', false, true, {}, 'new'],
    ['keeps no result that an invalidation overtook', false, false, {}, 'old'],
    ['drops the old value for a result that must not be stored', false, true, { keepMs: 0 }, undefined],
    ['drops the old value for a result that L1 may not hold', false, true, { memory: false }, undefined],
    ['changes nothing for a result that was built from a stale value', true, true, {}, 'old'],
  ] as const)('%s, and gives its callers an entry', async (_, stale, holds, metadata, held) => {
    const { store, codec, target, valueOf } = await setUp();
    const draft = { ...METADATA, bornAt: 0, madeAt: 0, localOnly: false, ...metadata, snapshot: codec.capture('new') };
    const fill: any = { cacheKey: target.cacheKey, request: target, lookup: {}, takeLease() {} };
    expect([store.save(fill, { value: 'new', draft, stale } as any, holds)?.take(false), valueOf()]).toEqual([
      'new',
      held,
    ]);
    await store.drain();
  });
});

describe('the writer, with no Redis', () => {
  it("stores one variant and deletes the key's others", async () => {
    const { writer, keys, target, valueOf } = await setUp();
    expect(await writer.set({ ...target, cacheKey: keys.of('a', 'x') }, 'new')).toEqual({ propagated: true });
    expect([valueOf('x'), valueOf()]).toEqual(['new', undefined]);
  });

  it('only deletes for a caller with no partition, or for a value that the policy does not keep', async () => {
    const { writer, keys, target, valueOf } = await setUp({ unless: (value) => value === 'unwanted' });
    await writer.set(target, 'unwanted');
    expect(valueOf()).toBeUndefined();
    await writer.set({ ...target, cacheKey: keys.of('a', undefined) }, 'new');
    expect(valueOf()).toBeUndefined();
  });

  it.each([
    ['delete', 'a', undefined],
    ['tag', 'own', undefined],
    ['delete', 'b', 'new'],
  ] as const)('after a put that overlapped a %s of "%s", holds %p', async (kind, name, held) => {
    const { cache, invalidator, target, valueOf } = await setUp({ tags: ['own'] });
    const result = await runPut(cache, 'a', target.policy, [], () =>
      invalidator.invalidate([{ kind, name }]).then(() => 'new'),
    );
    expect([result, valueOf()]).toEqual(['new', held]);
  });

  it('deletes when the work of a put throws', async () => {
    const { cache, target, valueOf } = await setUp();
    await expect(runPut(cache, 'a', target.policy, [], () => Promise.reject(new Error('failed')))).rejects.toThrow(
      'failed',
    );
    expect(valueOf()).toBeUndefined();
  });

  it('writes when a transaction ends, the last value of a key winning', async () => {
    const { writer, transactions, target, valueOf } = await setUp();
    const inside = await transactions.run(async () => {
      await writer.set(target, 'first');
      await writer.set(target, 'last');
      return valueOf();
    }, false);
    expect([inside, valueOf()]).toEqual(['old', 'last']);
  });

  it('only deletes if a part of the transaction failed', async () => {
    const { writer, transactions, target, valueOf } = await setUp();
    await transactions.run(async () => {
      await writer.set(target, 'new');
      await expect(transactions.run(() => Promise.reject(new Error('failed')), false)).rejects.toThrow('failed');
    }, false);
    expect(valueOf()).toBeUndefined();
  });
});
