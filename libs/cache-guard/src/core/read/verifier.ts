import { setImmediate as nextTurn } from 'node:timers/promises';
import { isContextInput } from '../../inputs/context-values.js';
import { fingerprintOf, inputsIn } from '../../inputs/inputs.js';
import { burstOf } from '../../protection/token-bucket.js';
import type { Timer } from '../../support/clock.js';
import { BoundedMap } from '../../support/collections.js';
import { Semaphore } from '../../support/concurrency.js';
import { isRefusal } from '../../support/errors.js';
import { differingPaths } from '../../values/differences.js';
import { boundKey } from '../../values/keys.js';
import { isStillValid } from '../load/nested-reads.js';
import type { Singleflight } from '../load/singleflight.js';
import type { Draft, Entry } from '../model/entry.js';
import type { CacheCall, ReadRequest } from '../model/request.js';
import type { Group } from '../policy/group.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import type { Invalidator } from '../write/invalidator.js';

/** How long an invalidation may take to explain a difference. */
const GRACE_MS = 1000;
/** Few, since they take connections from the app's pool. */
const MOST_LOADS = 2;
/** How much of a `rateLimit` it may use. */
const SHARE_OF_RATE = 0.1;
/** Each holds on to its caller's context. Hits that are drawn beyond this many are let go. */
const MOST_SAMPLES = 1000;
/** How long a field that differed between two loads is overlooked. It may only have been a busy row. */
const VOLATILE_MS = 60_000;
const MOST_VOLATILE_FIELDS = 1000;
/** Stands for a thrown not-found error, whose message does not count. */
const NOT_FOUND = Symbol('not found');

/** A hit that is being verified. */
interface Sample {
  readonly request: ReadRequest;
  readonly entry: Entry;
  /** What the entry was built from in the caller's context, at the time of the hit. */
  readonly context: string | undefined;
}

/** A sample whose loader has given another value. */
interface Suspect extends Sample {
  readonly loaded: unknown;
  readonly paths: readonly string[];
}

/**
 * The `verify` option: finds entries that have outlived a change, which means a missing tag or eviction.
 *
 * 1. A hit is loaded again, in its caller's context. If the values are equal, that is all.
 * 2. Else an invalidation may be on its way. If the entry has gone a second later, it was.
 * 3. Else it is loaded once more. What differs between the two loads is volatile, such as a timestamp.
 *    What differs only from the entry is stale.
 */
export class Verifier {
  private readonly slots = new Semaphore(MOST_LOADS);
  /** The samples of each call that have not set off yet. Those of a batch share a call of its loader. */
  private readonly drawn = new Map<CacheCall, Sample[]>();
  /** The ids of the entries that are being verified. */
  private readonly underWay = new Set<string>();
  /** Until when each field is overlooked, by its name's and its own path. */
  private readonly volatile = new BoundedMap<string, number>(MOST_VOLATILE_FIELDS);
  private readonly timers = new Set<Timer>();

  constructor(
    private readonly state: CacheState,
    private readonly singleflight: Singleflight,
    private readonly invalidator: Invalidator,
  ) {}

  /** Counts a hit of a policy that verifies. Once it returns `false`, it does so until a hit is given to `sample`. */
  skips({ group }: Policy): boolean {
    return group.hitsUntilSample-- > 0;
  }

  /** Verifies a fresh hit in the background, if its turn has come. */
  sample(request: ReadRequest, entry: Entry): void {
    const { policy, call, cacheKey } = request;
    if (this.skips(policy)) return;
    // The gaps between random events of this chance, so that a hit in between needs no random number.
    policy.group.hitsUntilSample = Math.floor(Math.log1p(-this.state.random()) / Math.log1p(-policy.verify));
    if (this.underWay.has(cacheKey.id) || this.underWay.size >= MOST_SAMPLES) return;
    if (call.request?.mayLoadLater?.(entry.notes) === false) {
      const message = `${JSON.stringify(policy.name)} is not verified, since it sets a status or header on its response.`;
      return this.state.log.warnOnce(`unverified ${policy.name}`, message);
    }
    this.underWay.add(cacheKey.id);
    call.holdArguments();
    const sample = { request, entry, context: this.contextOf(entry) };
    if (this.drawn.get(call)?.push(sample)) return;
    this.drawn.set(call, [sample]);
    void this.run(call);
  }

  close(): void {
    for (const timer of this.timers) timer.cancel();
  }

  private async run(call: CacheCall): Promise<void> {
    // The caller gets its answer first.
    await nextTurn();
    const samples = this.drawn.get(call)!;
    this.drawn.delete(call);
    call.isAnswered = true;
    try {
      await this.verify(samples, call.policy);
    } catch (error) {
      logFailure(call.policy, error);
    }
    for (const { request } of samples) this.underWay.delete(request.cacheKey.id);
  }

  private async verify(samples: readonly Sample[], { group }: Policy): Promise<void> {
    const suspects: Suspect[] = [];
    for (const [sample, loaded] of await this.load(samples)) {
      group.counters.verified++;
      const paths = this.differences(valueOf(sample.entry), loaded).filter((path) => !this.isVolatile(group, path));
      if (paths.length > 0) suspects.push({ ...sample, loaded, paths });
    }
    if (suspects.length === 0) return;

    // A replica that lags gives a value that is older than the entry.
    await this.wait(GRACE_MS + this.state.lag.ms);
    const unexplained = await this.stillServed(suspects);

    for (const [suspect, again] of await this.load(unexplained)) {
      for (const path of this.differences(suspect.loaded, again)) this.noteVolatile(group, path);
      const stale = suspect.paths.find((path) => !this.isVolatile(group, path));
      if (stale !== undefined) this.drop(suspect.request, stale);
    }
  }

  /** What the loader gives now, for those samples where that can be compared with the entry. */
  private load<S extends Sample>(samples: readonly S[]): Promise<[S, unknown][]> {
    const { clock } = this.state;
    return this.slots.run(async () => {
      if (this.state.isClosed || samples.length === 0 || !this.mayLoad(samples[0]!.request)) return [];
      const fills = samples.map(({ request }) => this.singleflight.start(request.forRefresh(clock.now()), 'verify'));
      const outcomes = await Promise.all(fills.map(({ outcome }) => outcome));
      return samples.flatMap((sample, index): [S, unknown][] => {
        const outcome = outcomes[index]!;
        if (outcome.kind === 'failed' && !isRefusal(outcome.error)) logFailure(sample.request.policy, outcome.error);
        if (outcome.kind !== 'loaded' || !outcome.draft || outcome.stale) return [];
        if (this.contextOf(sample.entry) !== sample.context) return [];
        return [[sample, valueOf(outcome.draft)]];
      });
    });
  }

  /** Callers come first: for the slots, and for the tokens of a rate limit. */
  private mayLoad({ policy: { group, concurrency, rateLimit }, call }: ReadRequest): boolean {
    if (!group.bulkheads.hasRoomToSpare(call.partition && boundKey(call.partition), concurrency)) return false;
    if (!rateLimit) return true;
    const share = { perSecond: rateLimit.perSecond * SHARE_OF_RATE, burst: burstOf(rateLimit) * SHARE_OF_RATE };
    return group.verifyBucket.take(share, this.state.shared?.instances ?? 1, this.state.clock.now()) === 0;
  }

  private contextOf({ notes }: Entry): string | undefined {
    return fingerprintOf(inputsIn(notes)?.names.filter(isContextInput) ?? [], this.state.context);
  }

  /** Those whose entries no invalidation has reached. None, while invalidations may be going unheard. */
  private async stillServed(suspects: readonly Suspect[]): Promise<Suspect[]> {
    const { shared, local, lookups, clock } = this.state;
    await shared?.sync();
    if (shared && (shared.state !== 'up' || shared.shardsAway > 0)) return [];
    const isServed = async ({ request: { cacheKey, policy }, entry }: Suspect): Promise<boolean> => {
      const held = policy.memory ? local.peek(cacheKey.id) : undefined;
      if (held) return held.snapshot === entry.snapshot && clock.now() < held.freshUntil;
      if (!shared || clock.now() >= entry.freshUntil) return false;
      const query = { cacheKey, claim: undefined, pinMs: 0, tagged: true, asker: { isStrict: true } };
      const reply = await lookups.inspect(query);
      return reply !== undefined && isStillValid(reply, entry);
    };
    const verdicts = await Promise.all(suspects.map(isServed));
    return suspects.filter((_suspect, index) => verdicts[index]);
  }

  private drop({ cacheKey, policy: { group, name } }: ReadRequest, path: string): void {
    if (this.state.isClosed) return;
    group.counters.staleFound++;
    void this.invalidator.invalidateCommitted([{ kind: 'delete', name: cacheKey.key }]);
    this.state.log.warnOnce(
      `stale ${name}`,
      `A cached result of ${JSON.stringify(name)} was stale in ${fieldAt(path)}, and has been dropped. ` +
        'Whatever changes that must evict its key or one of its tags.',
    );
  }

  private noteVolatile({ name }: Group, path: string): void {
    this.volatile.set(volatileKey(name, path), this.state.clock.now() + VOLATILE_MS);
    this.state.log.warnOnce(
      `volatile ${name}`,
      `The result of ${JSON.stringify(name)} differs on every load in ${fieldAt(path)}, as a timestamp does. ` +
        'A hit repeats its first value, and "verify" overlooks it.',
    );
  }

  private isVolatile({ name }: Group, path: string): boolean {
    return this.state.clock.now() < (this.volatile.get(volatileKey(name, path)) ?? -Infinity);
  }

  private differences(one: unknown, other: unknown): string[] {
    return [...differingPaths(one, other, this.state.codec)];
  }

  /** It never resolves once the app has closed. */
  private wait(ms: number): Promise<void> {
    return new Promise((resolve) => {
      if (this.state.isClosed) return;
      const timer = this.state.clock.after(ms, () => {
        this.timers.delete(timer);
        resolve();
      });
      this.timers.add(timer);
    });
  }
}

function logFailure({ group }: Policy, error: unknown): void {
  group.logHidden('a hit was not verified', error);
}

function valueOf({ thrown, snapshot }: Entry | Draft): unknown {
  return thrown ? NOT_FOUND : snapshot.copy();
}

/** A field is volatile in every item of its list. */
function volatileKey(name: string, path: string): string {
  return `${name} ${path.replace(/\[\d+\]/g, '[]')}`;
}

function fieldAt(path: string): string {
  return path === '' ? 'the value as a whole' : `the field ${path}`;
}
