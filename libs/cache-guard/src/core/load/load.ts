import { types } from 'node:util';
import type { InputRecorder } from '../../inputs/inputs.js';
import {
  abortOf,
  type Abort,
  classOf,
  diagnose,
  type Diagnosis,
  type ErrorClass,
} from '../../protection/client-errors.js';
import type { Admission, Breaker, Verdict } from '../../protection/breaker.js';
import type { Permit } from '../../protection/limiter.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import type { Chain, Chained } from '../../support/collections.js';
import type { Clock, Timer } from '../../support/clock.js';
import { isRefusal, refusal, type Refusal } from '../../support/errors.js';
import { boundKey } from '../../values/keys.js';
import type { Dependencies, Proof } from '../model/dependencies.js';
import { isMissing } from '../model/entry.js';
import type { ChildRead, LoadListener, ParentLoad, RowsRead } from '../model/parent-load.js';
import type { ReadRequest } from '../model/request.js';
import type { Policy } from '../policy/policy.js';
import { recordLatency } from '../telemetry/stats.js';
import type { EventStream } from '../telemetry/events.js';
import type { Fence, InvalidationLog } from '../tiers/invalidation-log.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { SharedTier } from '../tiers/shared-tier.js';
import { DependencyCollector } from './dependency-collector.js';
import { callLoader } from './call-loader.js';
import type { LoadScope } from './load-scope.js';
import { LoaderContext } from './loader-context.js';
import { MERGED, type Tracking } from './tracking.js';

/** A load that had less of its timeout than this to itself spent the rest waiting, which is not its source's fault. */
const FAIR_SHARE_OF_TIMEOUT = 0.9;

/**
 * What a fill is for. A `read` answers every caller of its entry, and a `peek` every `get`, which never loads.
 * A `refresh` has no caller. A `private` one loads for its own caller alone, and stores nothing. So does a
 * `reload`, whose caller then writes the result, and a `verify`, whose result is only compared.
 */
export type FillKind = 'read' | 'peek' | 'refresh' | 'private' | 'reload' | 'verify';

/** How a call of a loader ended. A refusal is a `failure`. */
export interface LoadResult {
  readonly kind: 'value' | ErrorClass;
  readonly value: unknown;
  /** Set where a signal ended it. */
  readonly abort?: Abort | undefined;
  /** Set where the loader threw. */
  readonly diagnosis?: Diagnosis;
}

/** What every load needs. */
export interface LoadParts {
  readonly clock: Clock;
  readonly invalidations: InvalidationLog;
  readonly local: LocalTier;
  readonly scope: LoadScope;
  readonly tracking: Tracking;
  readonly events: EventStream;
  /** Holds the common token bucket. */
  readonly shared: SharedTier | undefined;
}

/** One call of a loader, behind the limits and the breaker of its name. */
export class Load implements ParentLoad, Chained<Load> {
  previous: Load | undefined;
  next: Load | undefined;
  readonly context: LoaderContext;
  ended = false;
  /** Its loader was given a stale value or a fallback. */
  isStale = false;
  /** A listener had its loader run again, outside the load. */
  wasRerun = false;
  durationMs = 0;
  /** When its loader was called. */
  startedAt = 0;
  /** Begun just before the loader. */
  fence: Fence | undefined;
  /** Set once its loader has read another entry or a tracked row, or has added a tag. */
  collector: DependencyCollector | undefined;
  private readonly first: ReadRequest;
  private readonly policy: Policy;
  private readonly permits: readonly Permit[];
  private readonly breaker: Breaker | undefined;
  /** Set from the loader's start until its end has been recorded. */
  private admission: Admission | undefined;
  private abandoned: Refusal | undefined;
  private ids: ReadonlySet<string> | undefined;
  private awaited: Set<ChildRead> | undefined;
  private waits = 0;
  private grace: Timer | undefined;
  /** What its database's driver has reported. Trouble stays, since the rollback after it is answered. */
  private database: 'answered' | 'trouble' | undefined;
  private listeners: LoadListener[] | undefined;

  /** The requests belong to one call. `nested` says that another load waits for this one. */
  constructor(
    private readonly parts: LoadParts,
    private readonly requests: readonly ReadRequest[],
    private readonly kind: FillKind,
    nested: boolean,
    endsAt: number,
    /** The loads under way, which it is among until it ends. */
    private readonly underWay: Chain<Load>,
  ) {
    underWay.push(this);
    this.first = requests[0]!;
    const policy = (this.policy = this.first.policy);
    this.context = new LoaderContext(kind === 'refresh' || kind === 'verify');
    const { bulkheads } = policy.group;
    const partition = this.first.call.partition && boundKey(this.first.call.partition);
    this.permits = bulkheads.permits(partition, policy.concurrency, endsAt, nested);
    this.breaker = policy.breaker && bulkheads.breaker(partition, policy.breaker);
  }

  get children(): Iterable<ChildRead> {
    return this.awaited ?? [];
  }

  /** How many entries it loads. */
  get size(): number {
    return this.requests.length;
  }

  get recorder(): InputRecorder {
    return this.context.recorder;
  }

  get ignoresContext(): boolean {
    return !this.policy.partition;
  }

  /** The load whose loader waits for this one. */
  get outer(): ParentLoad | undefined {
    const { parent } = this.first;
    return parent?.ended ? undefined : parent;
  }

  get loader(): object {
    const { call } = this.first;
    return call.loader ?? call.batchLoader!;
  }

  get isStrict(): boolean {
    return this.first.isStrict;
  }

  get tracks(): boolean {
    return this.policy.track;
  }

  get longestMs(): number {
    return Math.max(this.policy.timeoutMs, this.outer?.longestMs ?? 0);
  }

  /** Waits for its turn and calls the loader. Never rejects. It must be ended once the fence has been asked. */
  async run(): Promise<LoadResult> {
    const { group, rateLimit } = this.policy;
    let refused = this.breaker?.refuses(this.first.cacheKey.id, this.isProven)
      ? this.breakerRefusal(this.breaker)
      : undefined;
    for (const permit of this.permits) {
      if (refused || this.abandoned) break;
      permit.limiter.enter(permit, this.policy.queue);
      if (permit.turn) await this.queue(permit.turn);
      refused = this.queueRefusal(permit);
    }
    if (rateLimit && !refused && !this.abandoned) refused = await this.takeToken(rateLimit);
    refused ??= this.abandoned ?? this.admit();
    if (refused) {
      if (!this.abandoned && this.kind !== 'verify') group.refused(refused, () => this.keys());
      return { kind: 'failure', value: refused };
    }

    let result: LoadResult;
    try {
      result = { kind: 'value', value: await this.call() };
    } catch (error) {
      result = this.thrown(error);
    }
    this.context.recorded?.finish();
    group.noteInputs(this.context.recorded?.inputs, hasFound(result));
    if (this.tracks && this.parts.tracking.isWokenByOther(this)) this.addRows(MERGED);
    if (this.listeners && !this.context.background && !this.abandoned)
      result = await this.notify(this.listeners, result);
    this.record(result, this.verdictOn(result));
    return result;
  }

  /** Says that its callers are gone: it never starts, or is told to stop. */
  abandon(reason: Refusal): void {
    if (this.ended) return;
    this.abandoned = reason;
    this.context.abort(reason);
    if (!this.fence || reason.code === 'CLOSED') return this.end();
    const { clock } = this.parts;
    const { timeoutMs } = this.policy;
    const blame = (): void => this.record({ kind: 'failure', value: reason }, 'trouble');
    if (clock.now() - this.startedAt >= FAIR_SHARE_OF_TIMEOUT * timeoutMs) blame();
    // The source is probably still working on it, so the slot stays taken for a while, and a late result is used.
    this.grace = clock.after(timeoutMs, () => {
      blame();
      this.end();
    });
  }

  /** Frees the slot. */
  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.grace?.cancel();
    if (this.fence) this.parts.scope.leave();
    this.fence?.end();
    this.context.recorded?.end();
    for (const permit of this.permits) permit.limiter.release(permit);
    this.underWay.remove(this);
  }

  /** Moves it ahead in the queue, because another load now waits for it. */
  promote(): void {
    for (const permit of this.permits) permit.limiter.promote(permit);
  }

  waitFor(child: ChildRead): () => void {
    (this.awaited ??= new Set()).add(child);
    if (this.waits++ === 0) this.setBlocked(true);
    return () => {
      this.awaited!.delete(child);
      this.parts.tracking.wake(this);
      if (--this.waits === 0) this.setBlocked(false);
    };
  }

  isLoading(id: string): boolean {
    this.ids ??= new Set(this.requests.map(({ cacheKey }) => cacheKey.id));
    return this.ids.has(id) || (this.outer?.isLoading(id) ?? false);
  }

  isProbing(breaker: Breaker): boolean {
    const isProbe = this.breaker === breaker && this.admission !== undefined && this.admission !== 'ordinary';
    return isProbe || (this.outer?.isProbing(breaker) ?? false);
  }

  dependOn(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void {
    this.collect()?.add(key, dependencies, prove);
  }

  addTags(tags: readonly string[]): void {
    this.collect()?.addTags(tags);
  }

  addRows(rows: RowsRead): void {
    this.collect()?.addRows(rows);
  }

  markStale(): void {
    this.isStale = true;
  }

  markUncommitted(owner: ParentLoad | undefined): void {
    if (owner === this) return;
    this.context.keepPrivate();
    this.outer?.markUncommitted(owner);
  }

  heardFromDatabase(error?: unknown): void {
    const diagnosis = error ? diagnose(error) : undefined;
    if (diagnosis === 'trouble') this.database = 'trouble';
    else if (diagnosis !== 'failure' && diagnosis !== 'bug') this.database ??= 'answered';
    this.outer?.heardFromDatabase(error);
  }

  onLoaded(listener: LoadListener): void {
    (this.listeners ??= []).push(listener);
  }

  private collect(): DependencyCollector | undefined {
    return this.ended ? undefined : (this.collector ??= new DependencyCollector(this.requests.length));
  }

  /** The partition's slot is lent out while the load waits for the name's, or nested loads could deadlock. */
  private async queue(turn: Promise<void>): Promise<void> {
    this.setBlocked(true);
    await turn;
    this.setBlocked(false);
  }

  private setBlocked(blocked: boolean): void {
    for (const permit of this.permits) permit.limiter.setBlocked(permit, blocked);
  }

  private queueRefusal({ state }: Permit): Refusal | undefined {
    if (state !== 'full' && state !== 'late') return undefined;
    const { name, queue, timeoutMs } = this.policy;
    const cause = state === 'full' ? `its queue of ${queue} is full` : `this one could not end within ${timeoutMs} ms`;
    return refusal('QUEUE_FULL', `Too many loads of "${name}" are waiting: ${cause}.`);
  }

  private async takeToken(limit: RateLimit): Promise<Refusal | undefined> {
    const { shared, clock } = this.parts;
    const { group, name } = this.policy;
    const waitMs =
      (await shared?.takeToken(name, limit)) ?? group.bucket.take(limit, shared?.instances ?? 1, clock.now());
    if (waitMs === 0) return undefined;
    return refusal('RATE_LIMITED', `Loads of "${name}" are over their limit of ${limit.perSecond} a second.`, waitMs);
  }

  /** Whether its key has loaded before, and so is no bad request. Only a breaker that has opened cares. */
  private get isProven(): boolean {
    return this.breaker?.state !== 'closed' && this.parts.local.held(this.first.cacheKey.id) !== undefined;
  }

  private admit(): Refusal | undefined {
    const { breaker } = this;
    // A probe could never succeed if the loads that it waits for were refused.
    const isFree = !breaker || (breaker.state === 'half-open' && this.outer?.isProbing(breaker));
    this.admission = isFree ? 'ordinary' : breaker.admit(this.first.cacheKey.id, this.isProven);
    return this.admission ? undefined : this.breakerRefusal(breaker!);
  }

  private breakerRefusal({ retryAfterMs }: Breaker): Refusal {
    return refusal('BREAKER_OPEN', `The breaker of "${this.policy.name}" is open after failed loads.`, retryAfterMs);
  }

  private call(): unknown {
    const { scope, clock, invalidations, events } = this.parts;
    const { context, requests } = this;
    const { group } = this.policy;
    group.counters.loads++;
    if (this.kind === 'refresh') group.counters.refreshes++;
    this.fence = invalidations.begin();
    this.startedAt = clock.now();
    this.parts.tracking.wake(this);
    return scope.enterLoad(this, () =>
      events.around(this.policy, requests.length, context, () => callLoader(this.first.call, requests, context)),
    );
  }

  private thrown(error: unknown): LoadResult {
    const abort = abortOf(error, this.first.call.args);
    const diagnosis = abort === 'caller' ? 'failure' : this.policy.diagnose(error);
    return { kind: classOf(diagnosis), value: error, abort, diagnosis };
  }

  private async notify(listeners: readonly LoadListener[], result: LoadResult): Promise<LoadResult> {
    const value = result.kind === 'value' ? result.value : undefined;
    this.wasRerun = listeners.some((listener) => listener(value) === 'rerun');
    if (!this.wasRerun) return result;
    try {
      return { kind: 'value', value: await callLoader(this.first.call, this.requests, this.context) };
    } catch (error) {
      this.context.keepPrivate();
      return this.thrown(error);
    }
  }

  /** Counts its end, once. */
  private record({ kind, value: error }: LoadResult, verdict: Verdict): void {
    if (!this.admission) return;
    const { name, group } = this.policy;
    const durationMs = (this.durationMs = this.parts.clock.now() - this.startedAt);
    const failed = kind === 'failure';
    if (failed) group.counters.failures++;
    recordLatency(group.latency, durationMs);
    this.breaker?.report(this.admission, this.first.cacheKey.id, this.kind === 'verify' ? 'nothing' : verdict);
    this.admission = undefined;
    this.parts.events.emit(() => {
      const load = { name, keys: this.keys(), durationMs };
      return failed ? { type: 'failure', ...load, error } : { type: 'load', ...load };
    });
  }

  /** What its end says about the source. */
  private verdictOn({ kind, value, abort, diagnosis }: LoadResult): Verdict {
    if (kind !== 'failure') return 'success';
    // After its callers have gone, an error is most likely the abort that it was sent. A refusal is a nested read's.
    if (this.abandoned || isRefusal(value) || abort === 'caller') return 'nothing';
    if (abort === 'deadline' || diagnosis === 'trouble' || this.database === 'trouble') return 'trouble';
    // A signal may be the loader's own deadline, for a later statement.
    if (abort) return 'doubt';
    if (this.database === 'answered' || diagnosis === 'bad-query') return 'alive';
    return diagnosis === 'bug' ? 'nothing' : 'doubt';
  }

  private keys(): string[] {
    return this.requests.map(({ cacheKey }) => cacheKey.key);
  }
}

function hasFound({ kind, value }: LoadResult): boolean {
  return !isMissing(value, kind !== 'value') && !(types.isMap(value) && value.size === 0);
}
