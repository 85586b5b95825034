import type { Chained } from '../../support/chain.js';
import type { Timer } from '../../support/clock.js';
import type { Refusal } from '../../support/errors.js';
import { Batch, type BatchMember } from './batch.js';
import { NO_TAGS, tagsWithoutResult } from '../write/entry-factory.js';
import type { Entry } from '../model/entry.js';
import type { Watch } from '../tiers/invalidation-log.js';
import { keep } from '../write/keep.js';
import { LeaseWait } from './lease-wait.js';
import { Load } from './load.js';
import type { Found } from '../tiers/lookups.js';
import { closed, failure, timedOut, type Outcome } from './outcome.js';
import type { Loader, Read } from '../model/read-request.js';
import type { Runtime } from '../runtime.js';
import type { Lease } from '../tiers/shared-tier.js';

/** A read that can load. */
export type LoadingRead = Read<Loader | Batch>;

/** A `shared` flight answers every caller of its entry, a `private` one only its own, and a `refresh` has none. */
export type FlightKind = 'shared' | 'private' | 'refresh';

/** One attempt of this instance to fill one entry: lease, load, fenced store. */
export class Flight implements BatchMember, Chained<Flight> {
  previous: Flight | undefined;
  next: Flight | undefined;
  readonly outcome: Promise<Outcome>;
  /** When its callers get a timeout. */
  readonly endsAt: number;
  load: Load | undefined;
  nested: boolean;
  ended = false;
  private settle!: (outcome: Outcome) => void;
  private readonly watch: Watch;
  private readonly deadline: Timer;
  private lease: Lease | undefined;
  private leaseWait: LeaseWait | undefined;
  private isLoading = false;
  private earlyTags: readonly string[] | undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly read: LoadingRead,
    readonly kind: FlightKind,
    private readonly onEnd: (flight: Flight) => void,
  ) {
    const { timeoutMs } = read.policy;
    this.outcome = new Promise((resolve) => (this.settle = resolve));
    this.nested = read.parent !== undefined;
    this.watch = runtime.journal.watch(read.address.key);
    this.watch.onNews = (variant) => this.takeNews(variant);
    this.endsAt = runtime.clock.now() + timeoutMs;
    this.deadline = runtime.clock.after(timeoutMs, () => this.abandon(timedOut(read)));
  }

  get background(): boolean {
    return this.kind === 'refresh';
  }

  /** Sets off. `found` is what Redis held a moment ago; `replaces` is a fresh entry that a refresh must not settle for. */
  start(found?: Found, replaces?: Entry): void {
    // The cache may have closed while its caller was reading Redis.
    if (!this.runtime.caching) this.fail(closed());
    else this.run(found, replaces).catch((error: unknown) => this.fail(error));
  }

  /** Whether its loader began before an invalidation, so that a new caller must not wait for it. */
  isOutdated(): boolean {
    const { journal } = this.runtime;
    if (!this.isLoading) return false;
    const needsTags = journal.lastTagAt > this.watch.since;
    const tags = needsTags ? (this.earlyTags ??= tagsWithoutResult(this.read)) : NO_TAGS;
    if (journal.isCurrent(this.watch, tags)) return false;
    if (journal.voids(tags, this.watch.since)) this.takeLease()?.release();
    return true;
  }

  /** Says that a load now waits for it. */
  promote(): void {
    this.nested = true;
    this.load?.promote();
  }

  /** Gives its callers an error and stops its work. */
  abandon(reason: Refusal): void {
    if (this.ended) return;
    this.fail(reason);
    this.load?.abandon(reason);
  }

  fail(error: unknown): void {
    this.end(failure(error));
  }

  loading(): void {
    if (this.ended) return;
    this.isLoading = true;
    this.runtime.journal.restart(this.watch);
  }

  private async run(found: Found | undefined, replaces: Entry | undefined): Promise<void> {
    const { runtime, read, watch } = this;
    const { address, policy, source, args } = read;
    let old: Entry | undefined;
    if (this.kind !== 'private' && runtime.canReadRedis) {
      const waited = await (this.leaseWait = new LeaseWait(runtime, address, policy, replaces)).run(found);
      this.leaseWait = undefined;
      ({ lease: this.lease, old } = waited);
      if (this.ended) return this.takeLease()?.release();
      if (waited.filled) return this.end({ result: undefined, shareable: true, ...waited.filled });
      // The waiter may be a loader, whose instance's slots could in turn be what this one's loaders wait for.
      if (this.lease) this.lease.onAwaited = () => this.promote();
    }

    const isBatch = source instanceof Batch;
    const result = await (isBatch
      ? source.load(args[0], this)
      : (this.load = new Load(runtime, policy, [this], (context) => source(context, args))).run());
    if (this.ended) return;
    // What remains waits on Redis alone, which has a bound of its own.
    this.deadline.cancel();
    if (result.kind === 'failure') return this.fail(result.value);
    if (this.kind === 'private') {
      return this.end({ result, entry: undefined, shareable: false, since: watch.since, current: true });
    }
    const loaded = { read, load: this.load!, result, isBatch, watch, lease: this.takeLease(), old };
    this.end(await keep(runtime, loaded));
  }

  private takeNews(variant: string | undefined): void {
    if (variant !== undefined && variant !== this.read.address.variant) return;
    this.leaseWait?.wake();
    // Redis would refuse the store anyway. Letting go now spares other instances the wait.
    const { watch } = this;
    if (this.isLoading && (watch.keyTouched || this.runtime.journal.voids(NO_TAGS, watch.since))) {
      this.takeLease()?.release();
    }
  }

  private takeLease(): Lease | undefined {
    const { lease } = this;
    this.lease = undefined;
    return lease;
  }

  private end(outcome: Outcome): void {
    if (this.ended) return;
    this.ended = true;
    this.deadline.cancel();
    this.leaseWait?.stop();
    this.takeLease()?.release();
    this.runtime.journal.unwatch(this.watch);
    this.onEnd(this);
    this.settle(outcome);
  }
}
