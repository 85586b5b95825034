import { describe, expect, it, jest } from '@jest/globals';
import { SystemClock } from '../../support/clock.js';
import { Log } from '../../support/log.js';
import { CacheKeys } from '../model/cache-key.js';
import { CacheCall, ReadRequest } from '../model/request.js';
import type { Entry } from '../model/entry.js';
import { Policies } from '../policy/policies.js';
import { EventStream } from '../telemetry/events.js';
import { InvalidationLog } from '../tiers/invalidation-log.js';
import type { Lookup } from '../tiers/lookups.js';
import { failed, Fill, type FillKind } from './fill.js';
import type { FillKind, Load } from './load.js';

const entry = { fillId: 'old', freshUntil: 100, expiresAt: 1000 } as Entry;

function setUp(kind: FillKind = 'read', variant = '') {
  const policies = new Policies(
    { logicalTtl: 100, tags: ['own'] },
    new Log(console),
    new EventStream(),
    new SystemClock(),
  );
  const call = new CacheCall(policies.forCall({}, 'a test', 'a'), undefined, undefined, []);
  const request = new ReadRequest(new CacheKeys(undefined, undefined).of('a', variant), '', call, 0, undefined, 0, 0);
  const [onEnd, release] = [jest.fn(), jest.fn()];
  const fill = new Fill(request, kind, kind === 'refresh' ? entry : undefined, 0, onEnd);
  const grant = () => fill.receive({ reply: { lease: { release, onAwaited() {} } } } as unknown as Lookup);
  return { fill, request, onEnd, release, grant };
}

describe('a fill', () => {
  it.each([
    ['read', [true, true, false]],
    ['peek', [true, true, true]],
    ['refresh', [false, false, false]],
    ['private', [false, false, false]],
  ] as const)('for a %s is answered by the old entry when fresh, stale and expired: %p', (kind, expected) => {
    expect([99, 100, 1000].map((now) => setUp(kind).fill.isAnsweredBy(entry, now))).toEqual(expected);
  });

  it('counts each caller as a miss once it has missed, and then takes no stale entry', () => {
    const { fill, request } = setUp();
    fill.join(request);
    expect(request.policy.group.counters.misses).toBe(0);
    fill.miss();
    fill.join(request);
    fill.miss();
    expect(request.policy.group.counters).toMatchObject({ misses: 3, coalesced: 2 });
    expect(fill.isAnsweredBy(entry, 100)).toBe(false);
  });

  it('ends once, and gives back its lease and one that is granted too late', async () => {
    const { fill, onEnd, release, grant } = setUp();
    grant();
    fill.end(failed('first'));
    fill.end(failed('second'));
    grant();
    expect([await fill.outcome, onEnd.mock.calls.length, release.mock.calls.length]).toEqual([failed('first'), 1, 2]);
  });

  it.each([
    ['touchKey', 'b', '', false, 0],
    ['touchKey', 'a', '', true, 0],
    ['touchKey', 'a', 'variant', true, 1],
    ['touchTag', 'own', '', true, 1],
  ] as const)(
    'after %s(%p), as variant %p, is outdated: %p, and yields %i leases',
    (touch, name, variant, ...expected) => {
      const { fill, release, grant } = setUp('read', variant);
      const log = new InvalidationLog();
      grant();
      fill.load = { fence: log.begin() } as Load;
      log[touch](name);
      fill.yieldIfOutdated();
      expect([fill.isOutdated, release.mock.calls.length]).toEqual(expected);
    },
  );
});
