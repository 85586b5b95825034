import { withInputs } from '../../inputs/inputs.js';
import type { Abort } from '../../protection/client-errors.js';
import type { CacheKey } from '../model/cache-key.js';
import { INDEPENDENT, type Dependencies, type Proof } from '../model/dependencies.js';
import type { Draft, Entry } from '../model/entry.js';
import type { ChildRead } from '../model/parent-load.js';
import type { ReadRequest } from '../model/request.js';
import { dependenciesOf } from '../model/tags.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import { NO_LOOKUP, type Lookup } from '../tiers/lookups.js';
import type { Lease } from '../tiers/shared-tier.js';
import type { Load } from './load.js';

/**
 * What a fill is for. A `read` answers every caller of its entry, and a `peek` every `get`, which never loads.
 * A `refresh` has no caller. A `private` one loads for its own caller alone, and stores nothing. So does a
 * `reload`, whose caller then writes the result, and a `verify`, whose result is only compared.
 */
export type FillKind = 'read' | 'peek' | 'refresh' | 'private' | 'reload' | 'verify';

/** How a fill has ended: with what Redis holds, with the Bloom filter's refusal, with a load, or with an error. */
export type Outcome = Lookup | Filtered | Loaded | Failed;

/** The Bloom filter says that the id does not exist. */
export interface Filtered {
  readonly kind: 'filtered';
  readonly entry?: undefined;
  /** The invalidation log's position when the filter was asked. */
  readonly since: number;
}

/** The loader returned a value, or threw a client error, such as a 4xx. */
export class Loaded {
  readonly kind = 'loaded';
  /** The value in a form that the fill's callers can copy, stored or not. */
  entry: Entry | undefined = undefined;

  constructor(
    readonly value: unknown,
    readonly thrown: boolean,
    /** What it threw says that there is no such thing. */
    readonly notFound: boolean,
    /** The value as it is stored, written or compared; `undefined` if it cannot be kept. */
    readonly draft: Draft | undefined,
    /** What the loader passed to `annotate`. */
    readonly notes: unknown,
    readonly dependencies: Dependencies,
    /** Set if the loader read other entries. Without a proof, only L1 can tell when the result is invalidated. */
    readonly proof: Promise<Proof | undefined> | undefined,
    /** Why it was not stored, unless it was never meant to be. */
    readonly unstorable: UnstorableReason | undefined,
    /** It was built from a stale value or a fallback. */
    readonly stale: boolean,
    /** The invalidation log's position when the loader began. Whoever had asked by then may have the value. */
    readonly since: number,
    /** No invalidation of it is known, so later callers may have it too. */
    readonly current: boolean,
  ) {}
}

/** The load failed, or was refused. */
export interface Failed {
  readonly kind: 'failed';
  readonly entry?: undefined;
  readonly error: unknown;
  /** The caller whose loader ran may have ended it, which is no reason for the others to fail. */
  readonly abort: Abort | undefined;
  /** The loader said that its outcome is its own caller's alone. */
  readonly isPrivate: boolean;
}

/** The outcome that gives every caller an error. */
export function failed(error: unknown, abort?: Abort, isPrivate = false): Failed {
  return { kind: 'failed', error, abort, isPrivate };
}

/** Whether a load's result was sent to Redis, so that a later read may find it there. */
export function wasStored(outcome: Outcome): boolean {
  return outcome.kind === 'loaded' && !outcome.stale && Boolean(outcome.draft?.keepMs) && !outcome.draft!.localOnly;
}

/** One attempt of this instance to get one entry. Callers who ask meanwhile share its outcome. A `Flight` drives it. */
export class Fill implements ChildRead {
  /** It rejects only for a misuse, such as an unknown filter. */
  readonly outcome: Promise<Outcome>;
  readonly cacheKey: CacheKey;
  /** Whether it loads whatever is cached, with no lease, and nobody can join it. */
  readonly alwaysLoads: boolean;
  /** The last that Redis said. */
  lookup: Lookup = NO_LOOKUP;
  load: Load | undefined = undefined;
  /** Redis had nothing to serve, so it needs a load, here or on another instance. */
  missed = false;
  ended = false;
  /** Another load waits for it. */
  nested: boolean;
  /** It has more than one caller. */
  isShared = false;
  /** One of its callers is a strict read. */
  isStrict: boolean;
  /** Set while it must not load yet; resolves when it may. It may still find its entry in Redis. */
  turn: Promise<void> | undefined = undefined;
  /** What a load that outlasted its callers stores with. */
  lateLease: Lease | undefined = undefined;
  /** Set if it loads although the Bloom filter has refused its id. The refusal stands unless the loader finds a row. */
  refusal: Filtered | undefined = undefined;
  private resolve!: (outcome: Outcome | Promise<Outcome>) => void;
  private lease: Lease | undefined = undefined;
  /** Those who joined before it was known whether they count as hits or as misses. */
  private uncounted: ReadRequest[] | undefined = undefined;
  private earlyDependencies: Dependencies | undefined = undefined;

  constructor(
    /** The request whose policy and loader it follows. */
    readonly request: ReadRequest,
    readonly kind: FillKind,
    /** For a refresh, the entry that it must not settle for. */
    readonly replaces: Entry | undefined,
    /** When its callers get a timeout. */
    readonly endsAt: number,
    private readonly onEnd: (fill: Fill) => void,
  ) {
    this.outcome = new Promise((resolve) => (this.resolve = resolve));
    this.cacheKey = request.cacheKey;
    this.alwaysLoads = kind === 'private' || kind === 'reload' || kind === 'verify';
    this.nested = request.parent !== undefined;
    this.isStrict = request.isStrict;
  }

  /** Whether an invalidation came after its loader began, so that a new caller must not wait for it. */
  get isOutdated(): boolean {
    return !this.fenceHolds(this.cacheKey.key);
  }

  /** What its load has read from its caller so far, in the form of an entry's notes. */
  get notesSoFar(): unknown {
    return withInputs(undefined, this.load?.context.recorded?.inputs);
  }

  join(request: ReadRequest): void {
    this.isShared = true;
    this.isStrict ||= request.isStrict;
    if (this.missed) countJoinedMiss(request);
    else (this.uncounted ??= []).push(request);
  }

  /** Takes in a lookup, and with it the lease if that was granted. Ends if the lookup answers it. */
  receive(lookup: Lookup): void {
    this.lookup = lookup;
    const lease = lookup.reply?.lease;
    if (typeof lease === 'object') {
      if (this.ended) return lease.release();
      this.lease = lease;
      lease.onAwaited(() => {
        this.promote();
        this.yieldIfOutdated();
      });
    }
    const isHit = this.isAnsweredBy(lookup.entry, lookup.at);
    const { group } = this.request.policy;
    if (this.kind === 'read' && !this.missed) group.hitStreak = isHit ? group.hitStreak + 1 : 0;
    if (isHit) this.end(lookup);
  }

  /** Whether the entry that Redis gave ends it. Under `'logical'` a stale one does, if nobody has waited yet. */
  isAnsweredBy(entry: Entry | undefined, now: number): boolean {
    if (this.kind === 'peek') return true;
    if (!entry || this.alwaysLoads) return false;
    if (now < entry.freshUntil) return entry.fillId !== this.replaces?.fillId;
    return this.kind === 'read' && !this.missed && this.request.takes(entry, now);
  }

  /** Says that it needs a load, and counts its callers' misses. */
  miss(): void {
    if (this.missed) return;
    this.missed = true;
    if (this.kind === 'read') this.request.policy.group.counters.misses++;
    this.uncounted?.forEach(countJoinedMiss);
    this.uncounted = undefined;
  }

  /** Says that a load now waits for it, here or on another instance. If it queued as usual, they could deadlock. */
  promote(): void {
    this.nested = true;
    this.load?.promote();
  }

  /** The lease, which the caller must now end. */
  takeLease(): Lease | undefined {
    const { lease } = this;
    this.lease = undefined;
    return lease;
  }

  /**
   * Gives the lease back if this load's result will be void, so that another can begin.
   *
   * A delete of a plain key is left out, since it removes the lease in Redis itself, and its message may be late:
   *
   * 1. Another instance deletes the key.
   * 2. This one misses, gets the lease and starts to load the new row.
   * 3. The message arrives. The load is good, and giving it up would cost a second one.
   */
  yieldIfOutdated(): void {
    const { key, variant } = this.cacheKey;
    if (!this.fenceHolds(variant === '' ? undefined : key)) this.takeLease()?.release();
  }

  /** Gives its callers a refusal. A loader that is running may still store its result. */
  abandon(outcome: Failed): void {
    const lease = !this.ended && this.load?.fence ? this.takeLease() : undefined;
    this.request.call.isAnswered = true;
    this.end(outcome);
    lease?.unlock();
    this.lateLease ??= lease;
  }

  reject(error: unknown): void {
    if (!this.ended) this.end(Promise.reject(error));
  }

  /** Answers its callers. Only the first call counts. */
  end(outcome: Outcome | Promise<Outcome>): void {
    if (this.ended) return;
    this.ended = true;
    this.takeLease()?.release();
    this.onEnd(this);
    this.resolve(outcome);
  }

  private fenceHolds(key: string | undefined): boolean {
    const fence = this.load?.fence;
    if (!fence || fence.isUnchallenged) return true;
    return fence.holds(key, (this.earlyDependencies ??= dependenciesOf(this.request, undefined, INDEPENDENT)));
  }
}

function countJoinedMiss({ policy }: ReadRequest): void {
  policy.group.counters.misses++;
  policy.group.counters.coalesced++;
}
