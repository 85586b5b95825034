import { CacheGuardError } from '../../support/errors.js';
import { is, rules } from '../../support/rules.js';
import { checkedName, type CacheKeys } from '../model/cache-key.js';
import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import { Batch, checkedMap } from '../load/batch.js';
import { isNotFound } from '../../protection/client-errors.js';
import type { Entry } from '../model/entry.js';
import { Lead } from './lead.js';
import { LoadControl } from '../load/load-control.js';
import type { Policies } from '../policy/policies.js';
import { POLICY_RULES, type AnyPolicy } from '../policy/policy-options.js';
import { Policy } from '../policy/policy.js';
import type { BatchLoader, Loader, Read } from '../model/read-request.js';
import type { Reader } from './reader.js';
import type { Runtime } from '../runtime.js';
import type { Counters } from '../telemetry/stats.js';

/** The arguments of a read through the service. */
export const NO_ARGS: readonly unknown[] = [];
/** The policy of a call that gives none. */
export const NO_POLICY: AnyPolicy = {};

const BATCH_RULES = rules({ key: is.function }, POLICY_RULES);

/** The ways into the read path: for a value, for a route's answer, for a batch and for a look. */
export class ReadThrough {
  private readonly defaults: Policy;
  private lead: Lead | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly addressing: CacheKeys,
    private readonly policies: Policies,
    private readonly reader: Reader,
  ) {
    this.defaults = policies.base;
  }

  /** The value. The service's options become a policy only if L1 has no plain hit, which needs just three of them. */
  value(
    name: string,
    scope: string,
    given: Policy | AnyPolicy,
    loader: Loader,
    args: readonly unknown[],
  ): Promise<unknown> {
    try {
      const key = checkedName(name, 'getOrLoad');
      const audience = this.addressing.audience(scope, given.partition ?? this.defaults.partition);
      if (!(given instanceof Policy)) this.policies.check(given);
      const entry = this.plainHit(key, audience, given);
      if (entry) return entry.deliver(given.frozen ?? this.defaults.frozen);
      const policy = given instanceof Policy ? given : this.callPolicy(name, given, loader);
      return this.valueOfRead(key, audience, policy, loader, args);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  answer(
    name: string,
    scope: string,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
  ): CacheResult | Promise<CacheResult> {
    const key = checkedName(name, policy.name);
    const audience = this.addressing.audience(scope, policy.partition);
    const entry = this.plainHit(key, audience, policy);
    if (entry) return new EntryResult('HIT', this.runtime.clock.now() - entry.bornAt, entry, policy.frozen);
    return this.read(key, audience, policy, loader, args);
  }

  async values(
    ids: readonly unknown[],
    keyOf: (id: never) => string,
    scope: string,
    given: Policy | AnyPolicy,
    loader: BatchLoader,
    rest: readonly unknown[],
  ): Promise<unknown[]> {
    const keys = ids.map((id) => checkedName(keyOf(id as never), 'getOrLoadMany'));
    const policy =
      given instanceof Policy ? given : this.policies.forCall(given, 'getOrLoadMany', keys[0] ?? '', BATCH_RULES);
    if (ids.length === 0) return [];
    if (this.isBypassed()) {
      const loaded = checkedMap(await loader([...new Set(ids)], new LoadControl(false)), policy);
      return ids.map((id) => loaded.get(id));
    }

    const audience = this.addressing.audience(scope, policy.partition);
    const batch = new Batch(this.runtime, policy, loader);
    const slots = new Array<unknown>(ids.length);
    const pending: Promise<unknown>[] = [];
    try {
      keys.forEach((key, index) => {
        const entry = this.plainHit(key, audience, policy);
        if (entry) return void (slots[index] = valueIfFound(entry, policy));
        const answer = this.read(key, audience, policy, batch, [ids[index], ...rest]);
        if ('take' in answer) slots[index] = takeIfFound(answer);
        else pending.push(answer.then((later) => void (slots[index] = takeIfFound(later))));
      });
    } finally {
      // Also if one read threw at once, so that the others' errors are not left unhandled.
      if (pending.length > 0) await Promise.all(pending);
    }
    return slots;
  }

  async get(name: string): Promise<unknown> {
    const key = checkedName(name, 'get');
    const audience = this.addressing.audience('', this.defaults.partition);
    const hit = this.fresh(key, audience, NO_POLICY);
    if (hit) return valueIfFound(counted(hit, this.policies.callGroup(name).counters), this.defaults);
    if (audience === undefined || this.isBypassed()) return undefined;
    const policy = this.policies.forCall(NO_POLICY, 'get', name);
    const entry = await this.reader.peek(this.newRead(key, audience, policy, undefined, NO_ARGS));
    return entry && valueIfFound(entry, policy);
  }

  /** An L1 hit that needs nothing but to be counted and handed over. */
  private plainHit(key: string, audience: string | undefined, given: Policy | AnyPolicy): Entry | undefined {
    const entry = this.fresh(key, audience, given);
    return entry?.counters && counted(entry, given instanceof Policy ? given.group.counters : entry.counters);
  }

  private fresh(key: string, audience: string | undefined, given: Policy | AnyPolicy): Entry | undefined {
    if (audience === undefined || !(given.memory ?? this.defaults.memory)) return undefined;
    const entry = this.runtime.local.fresh(this.addressing.id(key, audience));
    return this.runtime.ambient.isTopLevel ? entry : undefined;
  }

  private valueOfRead(
    key: string,
    audience: string | undefined,
    policy: Policy,
    loader: Loader,
    args: readonly unknown[],
  ): Promise<unknown> {
    const { ambient, journal } = this.runtime;
    if (ambient.isTopLevel && this.lead?.takes(key, audience, policy, journal.position)) {
      return this.lead.follow(() =>
        this.reader.alone(this.newRead(key, audience!, policy, loader, args), true).then(take),
      );
    }
    const answer = this.read(key, audience, policy, loader, args, true);
    return 'take' in answer ? Promise.resolve(answer.take()) : answer.then(take);
  }

  private read(
    key: string,
    audience: string | undefined,
    policy: Policy,
    source: Loader | Batch,
    args: readonly unknown[],
    mayLead = false,
  ): CacheResult | Promise<CacheResult> {
    if (!(source instanceof Batch) && this.isBypassed()) return callDirectly(source, args);
    const read = this.newRead(key, audience ?? '', policy, source, args);
    if (audience === undefined) {
      policy.group.counters.misses++;
      return this.reader.alone(read, false);
    }
    const answer = this.reader.read(read);
    if (mayLead && Lead.suits(read)) this.lead = new Lead(read, audience, answer as Promise<CacheResult>);
    return answer;
  }

  private newRead<S>(key: string, audience: string, policy: Policy, source: S, args: readonly unknown[]): Read<S> {
    const { ambient, journal, clock } = this.runtime;
    const parent = ambient.parent();
    // A read that must see even invalidations not yet heard of counts as later than every load under way.
    const askedAt = policy.memory && !parent ? journal.position : journal.advance();
    return {
      address: this.addressing.address(key, audience),
      policy,
      source,
      args,
      parent,
      askedAt,
      startedAt: clock.now(),
      isLookingUp: false,
      callers: 1,
    };
  }

  private callPolicy(key: string, options: AnyPolicy, loader: unknown): Policy {
    if (typeof loader === 'function') return this.policies.forCall(options, 'getOrLoad', key);
    throw new CacheGuardError('INVALID_USAGE', `The loader of getOrLoad must be a function, not ${typeof loader}.`);
  }

  /** A transaction sees rows that nobody else may, and holds a connection, so its reads neither share nor queue. */
  private isBypassed(): boolean {
    return !this.runtime.caching || this.runtime.ambient.transaction() !== undefined;
  }
}

async function callDirectly(loader: Loader, args: readonly unknown[]): Promise<CacheResult> {
  const context = new LoadControl(false);
  return new OwnResult(await loader(context, args), undefined, context.notes);
}

function counted(entry: Entry, counters: Counters): Entry {
  entry.hits++;
  counters.memoryHits++;
  return entry;
}

function take(answer: CacheResult): unknown {
  return answer.take();
}

function takeIfFound(answer: CacheResult): unknown {
  try {
    return answer.take();
  } catch (error) {
    if (isNotFound(error)) return undefined;
    throw error;
  }
}

function valueIfFound(entry: Entry, { frozen }: Policy): unknown {
  return entry.terms.thrown ? undefined : entry.take(frozen);
}
