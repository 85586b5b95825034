import { expect } from '@jest/globals';
import type { CachePolicy } from 'nestjs-cache-guard';
import type { Fleet, Scenario } from '../support/fleet.js';
import { heardBy, type Instance } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { until } from '../support/until.js';

const INSTANCES = 12;
/** How long a load waits for the other instances to begin theirs, before it takes them to be waiting for it. */
const PATIENCE_MS = 1000;

/** A reason why no load's result is stored. */
interface Cause {
  policy?: CachePolicy;
  /** What the loader does last. */
  end(instance: Instance): unknown;
  /** The longest chain of loads. By default 2. */
  depth?: number;
}

const invalidateRows = (instance: Instance) => heardBy([instance], () => instance.cache.invalidateTags('rows'));

const CAUSES: Record<string, Cause> = {
  'its loader throws': { end: () => Promise.reject(new Error('database down')) },
  '`unless` holds': { policy: { unless: () => true }, end: () => 'v1' },
  'its value cannot be copied': { end: () => () => 'a function' },
  'its tag is invalidated during every load': { policy: { tags: ['rows'] }, end: invalidateRows },
  "its result's tag is invalidated during every load": {
    policy: { tags: (value) => (value ? ['rows'] : []) },
    end: (instance) => invalidateRows(instance).then(() => 'v1'),
  },
  // After one delete a single waiter loads, so that a write to a hot key sets off no stampede.
  'it is deleted during every load': { end: ({ cache }) => cache.delete('key'), depth: 3 },
};

const startAll = (fleet: Fleet) => Promise.all(times(INSTANCES, () => fleet.start()));
const untilAllMissed = (instances: Instance[]) => until(() => instances.every(({ cache }) => cache.stats().misses > 0));

/** The most loads that ran one after another, when each instance asked once. */
async function depthOfLoads(instances: Instance[], { policy, end }: Cause): Promise<number> {
  let [depth, begun] = [0, 0];
  const load = async (instance: Instance) => {
    const ownDepth = depth + 1;
    if (++begun === 1) await untilAllMissed(instances);
    else await until(() => begun >= INSTANCES, PATIENCE_MS).catch(() => undefined);
    depth = Math.max(depth, ownDepth);
    return end(instance);
  };
  await Promise.allSettled(instances.map((each) => each.cache.getOrLoad('key', () => load(each), policy)));
  return depth;
}

/** Instances that wait for a lease do not load in single file, and do not stampede either. */
export function leaseWaiters(scenario: Scenario): void {
  for (const [name, cause] of Object.entries(CAUSES)) {
    scenario(`wait for a chain of ${cause.depth ?? 2} loads when ${name}`, async (fleet) => {
      expect(await depthOfLoads(await startAll(fleet), cause)).toBe(cause.depth ?? 2);
    });
  }

  scenario('make one more load, at once, when the holder closes', async (fleet) => {
    const [holder, ...waiters] = await startAll(fleet);
    const row = new Row();
    await row.beginSlowRead(holder!);
    const release = row.holdNextLoad();
    const reads = Promise.all(waiters.map((waiter) => row.read(waiter)));
    await untilAllMissed(waiters);
    await Promise.all(waiters.map(({ cache }) => cache.get('a round trip')));
    await holder!.close();
    // A waiter that is not told asks again when the lease would have lapsed, 2 s or more from its last renewal.
    await until(() => row.loads > 1, 1000);
    // The bus keeps its order, so after this each has heard of the lease's end, and has had its claim answered.
    await heardBy(waiters, () => waiters[0]!.cache.delete('something else'));
    await Promise.all(waiters.map(({ cache }) => cache.get('a round trip')));
    release();
    expect([await reads, row.loads]).toEqual([waiters.map(() => 'v1'), 2]);
  });
}
