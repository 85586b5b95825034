import { describe, expect } from '@jest/globals';
import { Child } from '../../tools/child.js';
import { withOwnRedis } from '../support/fleet.js';
import { startCluster, startSingle } from '../support/topologies.js';
import type { TracedApi } from './traced-main.js';

const SECRET = 'card-4111-1111';

describe.each([
  ['one Redis', () => startSingle()],
  ['Cluster', () => startCluster()],
])("OpenTelemetry's ioredis instrumentation on %s", (_name, start) => {
  withOwnRedis(start)('puts no cached value in a span', async (fleet) => {
    const app = new Child<TracedApi>(new URL('../../build/test/trouble/traced-main.js', import.meta.url));
    fleet.atEnd(() => app.stop());
    const spans = await app.call('run', fleet.topology.address, fleet.namespace, SECRET, fleet.server.port);

    // The instrumentation was on, and the values did go to Redis.
    expect(spans.some((span) => span.includes("the app's own argument"))).toBe(true);
    const { cache } = await fleet.start();
    for (const key of ['loaded', 'part', 'batch:1', 'set', 'committed']) expect(await cache.get(key)).toBe(SECRET);
    expect(spans.filter((span) => span.includes(SECRET)).map((span) => span.slice(0, 40))).toEqual([]);
  });
});
