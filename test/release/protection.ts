import { expect } from '@jest/globals';
import type { Scenario } from '../support/fleet.js';
import { Row, times } from '../support/row.js';
import { untilLeaseAwaited } from './redis-state.js';
import type { Side } from './side.js';

/** A waiter that nobody wakes sleeps until the lease would lapse, which is 2 s at the least. */
const WAKE_MS = 1500;

/** The two sides shield the database together: one lease, one Bloom filter and one rate limit. */
export function protection(scenario: Scenario, first: Side, second: Side): void {
  scenario('waits for the lease, and is woken with the result', async (fleet) => {
    const [a, b] = [await first.start(fleet), await second.start(fleet)];
    const row = new Row();
    const slow = await row.beginSlowRead(a);
    const waiting = row.read(b);
    await untilLeaseAwaited(fleet);
    const endedAt = performance.now();
    expect([await slow.finish(), await waiting, row.loads]).toEqual(['v1', 'v1', 1]);
    expect(performance.now() - endedAt).toBeLessThan(WAKE_MS);
  });

  scenario("is woken to load when the lease holder's loader throws", async (fleet) => {
    const [a, b] = [await first.start(fleet), await second.start(fleet)];
    const row = Object.assign(new Row(), { value: new Error('database down') as unknown });
    const failing = await row.beginSlowRead(a);
    row.value = 'v2';
    const waiting = row.read(b);
    await untilLeaseAwaited(fleet);
    const endedAt = performance.now();
    await expect(failing.finish()).rejects.toThrow('database down');
    expect(await waiting).toBe('v2');
    expect(performance.now() - endedAt).toBeLessThan(WAKE_MS);
  });

  scenario('shares a Bloom filter, and additions to it from either side', async (fleet) => {
    const [a, b] = [await first.start(fleet), await second.start(fleet)];
    const ids = [...times(100, Number), 'é'];
    let builds = 0;
    const options = { capacity: 10_000, source: () => (builds++, ids) };
    const built = await a.cache.createBloomFilter('rows', options);
    const adopted = await b.cache.createBloomFilter('rows', options);
    expect(builds).toBe(1);
    expect(await Promise.all(ids.map((id) => adopted.mightContain(id)))).not.toContain(false);

    const row = (id: number) => new Row({ bloom: { name: 'rows', id, absent: () => 'absent' } }, `row:${id}`);
    const missing = (id: number) => Object.assign(row(id), { value: null });
    const answers = [await row(7).read(b), await missing(900).read(b), await missing(901).read(a)];
    expect(answers).toEqual(['v1', 'absent', 'absent']);
    await built.add(900);
    await adopted.add(901);
    expect([await adopted.mightContain(900), await built.mightContain(901)]).toEqual([true, true]);
    expect([await row(900).read(b), await row(901).read(a)]).toEqual(['v1', 'v1']);
  });

  scenario('shares a rate limit', async (fleet) => {
    const [a, b] = [await first.start(fleet), await second.start(fleet)];
    const outcomes = [];
    for (const [index, instance] of [a, b, a, b, a].entries()) {
      const row = new Row({ rateLimit: { perSecond: 0.001, burst: 3 } }, `row:${index}`);
      outcomes.push(await row.read(instance).catch((error) => error.code));
    }
    expect(outcomes).toEqual(['v1', 'v1', 'v1', 'RATE_LIMITED', 'RATE_LIMITED']);
  });
}
