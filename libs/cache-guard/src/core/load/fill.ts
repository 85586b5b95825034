import { withInputs } from '../../inputs/inputs.js';
import { INDEPENDENT, type Dependencies } from '../model/dependencies.js';
import type { Entry } from '../model/entry.js';
import type { ChildRead } from '../model/parent-load.js';
import type { ReadRequest } from '../model/request.js';
import { NO_LOOKUP, type Lookup } from '../tiers/lookups.js';
import type { Lease } from '../tiers/shared-tier.js';
import { dependenciesOf } from '../model/tags.js';
import type { FillKind, Load } from './load.js';
import type { Failed, Filtered, Outcome } from './outcome.js';

/** One attempt of this instance to get one entry. Callers who ask for the entry meanwhile share its outcome. */
export class Fill implements ChildRead {
  /** It rejects only for a misuse, such as an unknown filter. */
  readonly outcome: Promise<Outcome>;
  /** The last that Redis said. */
  lookup: Lookup = NO_LOOKUP;
  load: Load | undefined = undefined;
  /** Redis had nothing to serve, so it needs a load, here or on another instance. */
  missed = false;
  ended = false;
  /** Another load waits for it. */
  nested: boolean;
  /** Callers other than its own have joined. */
  isShared = false;
  /** One of its callers is a strict read. */
  isStrict: boolean;
  /** Set while it is held back; resolves when it may load. */
  turn: Promise<void> | undefined = undefined;
  /** What a load that outlasted its callers stores with. */
  lateLease: Lease | undefined = undefined;
  /** Set if it loads although the Bloom filter has refused its id. That stands unless the loader finds a row. */
  refusal: Filtered | undefined = undefined;
  private resolve!: (outcome: Outcome | Promise<never>) => void;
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
    this.nested = request.parent !== undefined;
    this.isStrict = request.isStrict;
  }

  /** Whether it loads whatever is cached, with no lease, and nobody can join it. */
  get isAlone(): boolean {
    return this.kind === 'private' || this.kind === 'reload' || this.kind === 'verify';
  }

  /** Whether an invalidation came after its loader began, so that a new caller must not wait for it. */
  get isOutdated(): boolean {
    return !this.fenceHolds(this.request.cacheKey.key);
  }

  /** What its load has read from its caller so far, in the form of an entry's notes. */
  get notesSoFar(): unknown {
    return withInputs(undefined, this.load?.context.recorded?.inputs);
  }

  join(request: ReadRequest): void {
    this.isShared = true;
    this.isStrict ||= request.isStrict;
    if (this.missed) countMiss(request, true);
    else (this.uncounted ??= []).push(request);
  }

  /** Keeps it from loading until `turn` resolves. It may still find its entry in Redis. */
  holdBack(turn: Promise<void>): void {
    this.turn = turn.then(() => (this.turn = undefined));
  }

  /** Takes in a lookup, and with it the lease if that was granted. */
  receive(lookup: Lookup): void {
    this.lookup = lookup;
    const lease = lookup.reply?.lease;
    if (typeof lease !== 'object') return;
    if (this.ended) return lease.release();
    this.lease = lease;
    lease.onAwaited(() => {
      this.promote();
      this.yieldIfOutdated();
    });
  }

  /** Whether the entry that Redis gave ends it. Under `'logical'` a stale one does, if nobody has waited yet. */
  isAnsweredBy(entry: Entry | undefined, now: number): boolean {
    if (this.kind === 'peek') return true;
    if (!entry || this.isAlone) return false;
    if (now < entry.freshUntil) return entry.fillId !== this.replaces?.fillId;
    return this.kind === 'read' && !this.missed && this.request.takesStale && now < entry.expiresAt;
  }

  /** Says that it needs a load, and counts its callers' misses. */
  miss(): void {
    if (this.missed) return;
    this.missed = true;
    if (this.kind === 'read') countMiss(this.request, false);
    if (this.uncounted) for (const request of this.uncounted) countMiss(request, true);
    this.uncounted = undefined;
  }

  /** Says that a load now waits for it, here or on another instance. If it queued as usual, they could deadlock. */
  promote(): void {
    this.nested = true;
    this.load?.promote();
  }

  startLoading(load: Load): void {
    this.load = load;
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
    const { key, variant } = this.request.cacheKey;
    if (!this.fenceHolds(variant === '' ? undefined : key)) this.takeLease()?.release();
  }

  /** Gives its callers a refusal. A loader that is running may still store its result. */
  abandon(outcome: Failed): void {
    const lease = !this.ended && this.load?.fence ? this.takeLease() : undefined;
    this.request.call.markAnswered();
    this.end(outcome);
    lease?.unlock();
    this.lateLease ??= lease;
  }

  reject(error: unknown): void {
    if (!this.ended) this.end(Promise.reject(error));
  }

  /** Answers its callers. Only the first call counts. */
  end(outcome: Outcome | Promise<never>): void {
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

function countMiss({ policy }: ReadRequest, coalesced: boolean): void {
  policy.group.counters.misses++;
  if (coalesced) policy.group.counters.coalesced++;
}
