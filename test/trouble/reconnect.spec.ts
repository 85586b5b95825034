import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect } from '@jest/globals';
import { withOwnRedis, type Fleet } from '../support/fleet.js';
import { DEFAULT_TIMEOUT, untilConnected } from '../support/instance.js';
import { Row, times } from '../support/row.js';
import { startSingle } from '../support/topologies.js';
import { Traffic } from './traffic.js';

const SETTLE_MS = 3000;
const WATCH_MS = 6000;
/** Sockets that open closer together than this belong to one attempt. */
const ONE_ATTEMPT_MS = 50;

/** Cuts six busy instances off for a while. Gives the times of each one's attempts, once they have had time to slow. */
async function longOutage(fleet: Fleet) {
  const instances = await Promise.all(times(6, () => fleet.startProxied(DEFAULT_TIMEOUT)));
  const traffic = new Traffic(60, (n) => new Row({}, `row:${n}`).read(instances[n % 6]!));
  fleet.atEnd(() => traffic.stop());
  for (const { proxy } of instances) proxy.cut();
  const settledAt = performance.now() + SETTLE_MS;
  await sleep(SETTLE_MS + WATCH_MS);
  const attempts = instances.map(({ proxy }) =>
    proxy.connectedAt.filter((at, index, all) => at > settledAt && at - all[index - 1]! > ONE_ATTEMPT_MS),
  );
  return { instances, attempts };
}

describe('reconnecting in a long outage', () => {
  const scenario = withOwnRedis(startSingle, { concurrent: false });

  scenario('slows to at most two attempts a second, at uneven intervals', async (fleet) => {
    const { attempts } = await longOutage(fleet);
    for (const { length } of attempts) expect(length).toBeLessThanOrEqual((2 * WATCH_MS) / 1000);
    const gaps = attempts.flatMap((own) => own.slice(1).map((at, index) => at - own[index]!)).sort((a, b) => a - b);
    // The middle of them, since a busy machine spreads the ends by itself.
    const [short, long] = [0.15, 0.85].map((share) => gaps[Math.floor(gaps.length * share)]!);
    expect(long! / short!).toBeGreaterThan(1.05);
  });

  scenario('is over within 3 s of Redis coming back', async (fleet) => {
    const { instances } = await longOutage(fleet);
    const stalls = monitorEventLoopDelay();
    stalls.enable();
    const healedAt = performance.now();
    for (const { proxy } of instances) proxy.heal();
    await untilConnected(...instances.map(({ cache }) => cache));
    stalls.disable();
    expect(performance.now() - healedAt - stalls.max / 1e6).toBeLessThan(3000);
  });
});
