import { describe, expect, it } from '@jest/globals';
import { SystemClock } from '../../support/clock.js';
import { Log } from '../../support/log.js';
import { EventStream } from '../telemetry/events.js';
import { Policies } from './policies.js';
import type { AnyPolicy } from './policy-options.js';

function setUp(defaults: AnyPolicy = {}) {
  const warnings: string[] = [];
  const policies = new Policies(
    defaults,
    new Log({ log() {}, warn: (text) => warnings.push(text) }),
    new EventStream(),
    new SystemClock(),
  );
  return { warnings, policyOf: (options: AnyPolicy, key = 'user:1') => policies.forCall(options, 'getOrLoad', key) };
}

describe('a policy', () => {
  it('takes each option from the call, else from the defaults', () => {
    const { policyOf } = setUp({ timeout: '2s', frozen: true, queue: 5 });
    const expected = { timeoutMs: 2000, frozen: false, queue: 0, breaker: undefined, strategy: 'mutex', ttl: 300_000 };
    expect(policyOf({ frozen: false, queue: 0, breaker: false })).toMatchObject(expected);
  });

  it('inherits strategy, ttl and logicalTtl together or not at all', () => {
    const { policyOf } = setUp({ logicalTtl: '1s' });
    expect(policyOf({})).toMatchObject({ strategy: 'logical', logicalTtlMs: 1000, ttl: 10_000 });
    expect(policyOf({ ttl: 500 })).toMatchObject({ strategy: 'mutex', logicalTtlMs: Infinity, ttl: 500 });
  });

  it('refuses lifetimes that do not fit together, in the defaults too', () => {
    expect(() => setUp().policyOf({ strategy: 'logical' })).toThrow('needs one');
    expect(() => setUp({ ttl: '1s', logicalTtl: '1s' })).toThrow('must be below ttl');
  });
});

describe('the policies of calls', () => {
  it('are one object while a name repeats its options', () => {
    const { policyOf } = setUp();
    expect(policyOf({ ttl: 5 }, 'user:1')).toBe(policyOf({ ttl: 5 }, 'user:2'));
  });

  it('follow an options object that is changed between calls', () => {
    const { policyOf } = setUp();
    const options: AnyPolicy = { ttl: 5, frozen: true };
    expect(policyOf(options).ttl).toBe(5);
    options.ttl = 6;
    expect(policyOf(options).ttl).toBe(6);
    delete options.frozen;
    expect(policyOf(options).frozen).toBe(false);
    options.ttl = -1;
    expect(() => policyOf(options)).toThrow('"ttl" of getOrLoad');
  });

  it('keep the tags that a reused array held at each call', () => {
    const { policyOf } = setUp();
    const options = { tags: ['a'] };
    const first = policyOf(options);
    options.tags[0] = 'b';
    expect([first.tags, policyOf(options).tags]).toEqual([['a'], ['b']]);
  });

  it('do not pass the inherited options of one call on to the next', () => {
    const { policyOf } = setUp();
    expect(policyOf(Object.create({ partition: false })).partition).toBe(false);
    expect(policyOf({}).partition).toBe(true);
  });

  it("follow options that are a class's getters", () => {
    class Strict {
      get memory() {
        return false;
      }
    }
    const { policyOf } = setUp();
    expect([policyOf({}).memory, policyOf(new Strict()).memory]).toEqual([true, false]);
  });

  it('are named after the key up to its colon, and share a group by name', () => {
    const { policyOf } = setUp();
    const names = ['user:1', 'users:1', 'posts:1:2', 'plain', ':1'].map((key) => policyOf({}, key).name);
    expect(names).toEqual(['user', 'users', 'posts', 'default', 'default']);
    expect(policyOf({ name: 'user', ttl: 5 }, 'post:1').group).toBe(policyOf({}, 'user:1').group);
  });

  it('get 256 names from keys and as many given ones, of up to 128 characters; the rest are "other"', () => {
    const { policyOf, warnings } = setUp();
    expect([129, 128].map((length) => policyOf({}, `${'x'.repeat(length)}:1`).name)).toEqual([
      'other',
      'x'.repeat(128),
    ]);
    const names = Array.from({ length: 256 }, (_, index) => policyOf({}, `n${index}:1`).name);
    expect(names.slice(-2)).toEqual(['n254', 'other']);
    expect([policyOf({ ttl: 5 }, 'n0:1').name, policyOf({ name: 'given' }).name]).toEqual(['n0', 'given']);
    expect(warnings).toEqual([expect.stringContaining('256 derived names')]);
  });
});
