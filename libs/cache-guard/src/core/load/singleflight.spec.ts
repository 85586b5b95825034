import { setImmediate as nextTurn } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { ManualClock } from '../../integrations/testing/manual-clock.js';
import { Log } from '../../support/log.js';
import { Cache } from '../cache.js';
import { CacheCall, ReadRequest } from '../model/request.js';
import type { Entry } from '../model/entry.js';
import type { AnyPolicy } from '../policy/policy-options.js';

function setUp() {
  const clock = new ManualClock();
  const cache = new Cache({ enabled: false }, { log: new Log({ log() {}, warn() {} }), clock, random: () => 0 });
  const flights = cache['singleflight'];
  /** Ends each load that has begun. */
  const loads: ((value: unknown) => void)[] = [];
  const pending = (): Promise<unknown> => new Promise((resolve) => loads.push(resolve));
  const policyOf = (options: AnyPolicy = {}) => cache.policies.forCall(options, 'a test', '');
  const requestOf = (key: string, call: CacheCall) =>
    new ReadRequest(cache.keys.of(key, ''), '', call, key, cache.scope.parent(), 0, clock.now());
  const request = (key: string, options?: AnyPolicy, loader = pending) =>
    requestOf(key, new CacheCall(policyOf(options), loader, undefined, []));
  const invalidate = () => cache.invalidator.invalidate([{ kind: 'delete', name: 'a' }]);
  return { clock, flights, loads, policyOf, requestOf, request, invalidate };
}

describe('singleflight', () => {
  it('gives the readers of an entry one fill until it ends, and never a private one', async () => {
    const { flights, loads, request } = setUp();
    const fill = flights.join(request('a'), 'read');
    const others = [
      flights.start(request('a'), 'private'),
      flights.join(request('b'), 'read'),
      flights.join(request('a'), 'read'),
    ];
    expect([others.map((other) => other === fill), loads.length]).toEqual([[false, false, true], 3]);
    loads[0]!('value');
    expect(await fill.outcome).toMatchObject({ kind: 'loaded', value: 'value', current: true });
    expect(flights.join(request('a'), 'read') === fill).toBe(false);
  });

  it('starts anew after an invalidation, and lets the old fill answer its own callers', async () => {
    const { flights, loads, request, invalidate } = setUp();
    const old = flights.join(request('a'), 'read');
    await invalidate();
    const fresh = flights.join(request('a'), 'read');
    loads[0]!('old');
    expect(await old.outcome).toMatchObject({ value: 'old', current: false });
    expect([fresh === old, fresh === flights.join(request('a'), 'read')]).toEqual([false, true]);
  });

  it.each([
    [64, 4],
    [4, 2],
  ])('with %i slots, runs at most %i loads of an entry that keeps being invalidated', async (concurrency, most) => {
    const { flights, loads, request, invalidate } = setUp();
    for (let round = 0; round < 10; round++) {
      flights.join(request('a', { concurrency }), 'read');
      await invalidate();
    }
    expect(loads).toHaveLength(most);
    loads[0]!('old');
    await nextTurn();
    expect(loads).toHaveLength(most + 1);
  });

  it('starts no refresh beside a load, and with no Redis lets a read join a refresh', () => {
    const { flights, request } = setUp();
    const refresh = (key: string) => flights.refresh(request(key), {} as Entry);
    flights.join(request('a'), 'read');
    const running = refresh('b');
    expect([refresh('a'), refresh('b')]).toEqual([undefined, undefined]);
    expect(flights.join(request('b'), 'read') === running).toBe(true);
  });

  it('loads together the ids of a batch that nobody else is loading', async () => {
    const { flights, policyOf, requestOf, request } = setUp();
    const asked: unknown[] = [];
    const call = new CacheCall(policyOf(), undefined, (ids) => (asked.push(ids), new Map()), []);
    flights.join(request('b'), 'read');
    for (const id of ['a', 'b', 'c']) flights.join(requestOf(id, call), 'read');
    await nextTurn();
    expect(asked).toEqual([['a', 'c']]);
  });

  it('times out a joiner with a shorter timeout, and goes on for the others', async () => {
    const { clock, flights, request } = setUp();
    const fill = flights.join(request('a', { timeout: 1000 }), 'read');
    const hasty = flights.wait(fill, request('a', { timeout: 100 }));
    await clock.advance(100);
    expect(await Promise.race([hasty, nextTurn()])).toMatchObject({ kind: 'failed', error: { code: 'TIMEOUT' } });
    expect(fill.ended).toBe(false);
  });

  it('refuses the second of two loaders that ask for each other', async () => {
    const { flights, request } = setUp();
    const read = (asked: ReadRequest) => flights.wait(flights.join(asked, 'read'), asked);
    const asking = (key: string) => () => nextTurn().then(() => read(request(key)));
    const both = Promise.all([read(request('a', {}, asking('b'))), read(request('b', {}, asking('a')))]);
    expect(await both).toMatchObject([{ kind: 'loaded' }, { kind: 'failed', error: { code: 'RECURSIVE_LOAD' } }]);
  });
});
