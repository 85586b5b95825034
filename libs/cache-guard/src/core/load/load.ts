import { types } from 'node:util';
import type { Admission, Breaker, Verdict } from '../../protection/breaker.js';
import {
  abortOf,
  classOf,
  diagnose,
  type Abort,
  type Diagnosis,
  type ErrorClass,
} from '../../protection/client-errors.js';
import type { Permit } from '../../protection/limiter.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import type { Timer } from '../../support/clock.js';
import { isRefusal, refusal, type Refusal } from '../../support/errors.js';
import { boundKey } from '../../values/keys.js';
import { isMissing } from '../model/entry.js';
import { LoadContext, ParentLoad, type ChildRead, type LoadListener } from '../model/parent-load.js';
import type { ReadRequest } from '../model/request.js';
import { MERGED } from '../scope/tracking.js';
import type { CacheState } from '../state.js';
import { recordLatency } from '../telemetry/stats.js';
import type { Fence } from '../tiers/invalidation-log.js';

/** A load that had less of its timeout than this to itself spent the rest waiting, which is not its source's fault. */
const FAIR_SHARE_OF_TIMEOUT = 0.9;
/** Loaders that read at once call each other on one stack. A new stack is begun after this many, or it could overflow. */
const LOADS_PER_STACK = 50;

/** One call of a loader, behind the limits and the breaker of its name. */
export class Load extends ParentLoad {
  /** How it has ended. A refusal is a `failure`. */
  ending: 'value' | ErrorClass = 'failure';
  /** What the loader returned or threw, or the refusal. */
  value: unknown = undefined;
  /** Set where a signal ended it. */
  abort: Abort | undefined = undefined;
  /** A listener had its loader run again, outside the load. */
  wasRerun = false;
  /** When its loader was called. */
  startedAt = 0;
  /** Begun just before the loader. */
  fence: Fence | undefined = undefined;
  readonly isStrict: boolean;
  readonly tracks: boolean;
  readonly loader: object;
  private readonly first: ReadRequest;
  private readonly permits: readonly Permit[];
  private readonly breaker: Breaker | undefined;
  /** Set from the loader's start until its end has been recorded. */
  private admission: Admission | undefined = undefined;
  private diagnosis: Diagnosis | undefined = undefined;
  private abandoned: Refusal | undefined = undefined;
  private ids: ReadonlySet<string> | undefined = undefined;
  private waits = 0;
  private grace: Timer | undefined = undefined;
  /** What its database's driver has reported. Trouble stays, since the rollback after it is answered. */
  private database: 'answered' | 'trouble' | undefined = undefined;
  private listeners: LoadListener[] | undefined = undefined;

  /** The requests belong to one call. `nested` says that another load waits for this one. */
  constructor(
    private readonly state: CacheState,
    private readonly requests: readonly ReadRequest[],
    /** A `refresh` and a `verify` run in the background, and a `verify` says nothing to the breaker. */
    private readonly purpose: 'read' | 'refresh' | 'verify',
    nested: boolean,
    endsAt: number,
    private readonly flight: { endTask(): void },
  ) {
    const { policy, parent, call, isStrict } = requests[0]!;
    super(policy, parent, new LoadContext(purpose === 'refresh' || purpose === 'verify'), requests.length);
    this.first = requests[0]!;
    this.isStrict = isStrict;
    this.tracks = policy.track;
    this.loader = call.loader ?? call.batchLoader!;
    const { bulkheads } = policy.group;
    const partition = call.partition && boundKey(call.partition);
    this.permits = bulkheads.permits(partition, policy.concurrency, endsAt, nested);
    this.breaker = policy.breaker && bulkheads.breaker(partition, policy.breaker);
  }

  /** Waits for its turn, calls the loader and notes the result. Call `end` once the fence has been asked. */
  async run(): Promise<void> {
    const { group, rateLimit, queue } = this.policy;
    const { breaker, context } = this;

    if ((this.depth + 1) % LOADS_PER_STACK === 0) await Promise.resolve();

    // 1. The breaker, a slot, a token of the rate limit, and the breaker again after those waits.
    let refused = breaker?.refuses(this.first.cacheKey.id, this.isProven) ? this.breakerRefusal() : undefined;
    for (const permit of this.permits) {
      if (refused || this.abandoned) break;
      permit.limiter.enter(permit, queue);
      if (permit.turn) await this.queue(permit.turn);
      if (permit.state === 'full' || permit.state === 'late') refused = this.queueRefusal(permit.state);
    }
    if (rateLimit && !refused && !this.abandoned) refused = await this.takeToken(rateLimit);
    refused ??= this.abandoned ?? this.admit();
    if (refused) {
      if (!this.abandoned && this.purpose !== 'verify') group.refused(refused, this.keys());
      return void (this.value = refused);
    }

    // 2. The loader.
    try {
      this.returned(await this.call());
    } catch (error) {
      this.threw(error);
    }
    context.recorded?.finish();
    group.noteInputs(context.recorded?.inputs, this.hasFound);
    if (this.tracks && this.state.tracking.isWokenByOther(this)) this.addRows(MERGED);
    if (this.listeners && !context.background && !this.abandoned) await this.notify(this.listeners);
    this.record(this.ending === 'failure', this.value, this.verdict);
  }

  /** The part of the result that answers one request. */
  valueFor({ call, id }: ReadRequest): unknown {
    return call.batchLoader && this.ending === 'value' ? (this.value as Map<unknown, unknown>).get(id) : this.value;
  }

  /** Says that its callers are gone: it never starts, or is told to stop. */
  abandon(reason: Refusal): void {
    if (this.ended) return;
    this.abandoned = reason;
    this.context.abort(reason);
    if (!this.fence || reason.code === 'CLOSED') return this.end();
    const { clock } = this.state;
    const { timeoutMs } = this.policy;
    if (clock.now() - this.startedAt >= FAIR_SHARE_OF_TIMEOUT * timeoutMs) this.record(true, reason, 'trouble');
    // The source is probably still working on it, so the slot stays taken for a while, and a late result is used.
    this.grace = clock.after(timeoutMs, () => {
      this.record(true, reason, 'trouble');
      this.end();
    });
  }

  /** Frees the slot. */
  end(): void {
    if (this.ended) return;
    this.ended = true;
    this.grace?.cancel();
    if (this.fence) this.state.scope.leave();
    this.fence?.end();
    this.context.recorded?.end();
    for (const permit of this.permits) permit.limiter.release(permit);
    this.flight.endTask();
  }

  /** Moves it ahead in the queue, because another load now waits for it. */
  promote(): void {
    for (const permit of this.permits) permit.limiter.promote(permit);
  }

  override waitFor(child: ChildRead): () => void {
    (this.children ??= new Set()).add(child);
    if (this.waits++ === 0) this.setBlocked(true);
    return () => {
      this.children!.delete(child);
      this.state.tracking.wake(this);
      if (--this.waits === 0) this.setBlocked(false);
    };
  }

  override isLoading(id: string): boolean {
    if (this.size === 1) return this.first.cacheKey.id === id;
    return (this.ids ??= new Set(this.requests.map(({ cacheKey }) => cacheKey.id))).has(id);
  }

  override isProbing(breaker: Breaker): boolean {
    for (const load of loadsAround(this)) {
      if (load.breaker === breaker && load.admission !== undefined && load.admission !== 'ordinary') return true;
    }
    return false;
  }

  override markUncommitted(owner: ParentLoad | undefined): void {
    for (const load of loadsAround(this)) {
      if (load === owner) return;
      load.context.keepPrivate();
    }
  }

  override heardFromDatabase(error?: unknown): void {
    const diagnosis = error ? diagnose(error) : undefined;
    if (diagnosis === 'failure' || diagnosis === 'bug') return;
    for (const load of loadsAround(this)) {
      if (diagnosis === 'trouble') load.database = 'trouble';
      else load.database ??= 'answered';
    }
  }

  override onLoaded(listener: LoadListener): void {
    (this.listeners ??= []).push(listener);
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

  private queueRefusal(state: 'full' | 'late'): Refusal {
    const { name, queue, timeoutMs } = this.policy;
    const cause = state === 'full' ? `its queue of ${queue} is full` : `this one could not end within ${timeoutMs} ms`;
    return refusal('QUEUE_FULL', `Too many loads of "${name}" are waiting: ${cause}.`);
  }

  private async takeToken(limit: RateLimit): Promise<Refusal | undefined> {
    const { shared, clock } = this.state;
    const { group, name } = this.policy;
    const waitMs =
      (await shared?.takeToken(name, limit)) ?? group.bucket.take(limit, shared?.instances ?? 1, clock.now());
    if (waitMs === 0) return undefined;
    return refusal('RATE_LIMITED', `Loads of "${name}" are over their limit of ${limit.perSecond} a second.`, waitMs);
  }

  /** Whether its key has loaded before, and so is no bad request. Only a breaker that has opened cares. */
  private get isProven(): boolean {
    return this.breaker?.state !== 'closed' && this.state.local.held(this.first.cacheKey.id) !== undefined;
  }

  private admit(): Refusal | undefined {
    const { breaker } = this;
    // A probe could never succeed if the loads that it waits for were refused.
    const isFree = !breaker || (breaker.state === 'half-open' && this.outer?.isProbing(breaker));
    this.admission = isFree ? 'ordinary' : breaker.admit(this.first.cacheKey.id, this.isProven);
    return this.admission ? undefined : this.breakerRefusal();
  }

  private breakerRefusal(): Refusal {
    const message = `The breaker of "${this.policy.name}" is open after failed loads.`;
    return refusal('BREAKER_OPEN', message, this.breaker!.retryAfterMs);
  }

  private call(): unknown {
    const { scope, clock, invalidations, tracking, events } = this.state;
    const { context, requests, policy } = this;
    policy.group.counters.loads++;
    if (this.purpose === 'refresh') policy.group.counters.refreshes++;
    this.fence = invalidations.begin();
    this.startedAt = clock.now();
    tracking.wake(this);
    const load = (): unknown => this.first.call.load(context, requests);
    return scope.enterLoad(this, events.wrapped(policy, requests.length, context, load));
  }

  private returned(value: unknown): void {
    this.ending = 'value';
    this.value = value;
    this.abort = undefined;
  }

  private threw(error: unknown): void {
    this.abort = abortOf(error, this.first.call.args);
    this.diagnosis = this.abort === 'caller' ? 'failure' : this.policy.diagnose(error);
    this.ending = classOf(this.diagnosis);
    this.value = error;
  }

  private get hasFound(): boolean {
    const { value } = this;
    return !isMissing(value, this.ending !== 'value') && !(types.isMap(value) && value.size === 0);
  }

  private async notify(listeners: readonly LoadListener[]): Promise<void> {
    const value = this.ending === 'value' ? this.value : undefined;
    this.wasRerun = listeners.some((listener) => listener(value) === 'rerun');
    if (!this.wasRerun) return;
    try {
      this.returned(await this.first.call.load(this.context, this.requests));
    } catch (error) {
      this.context.keepPrivate();
      this.threw(error);
    }
  }

  /** What its end says about the source. */
  private get verdict(): Verdict {
    const { abort, diagnosis, database } = this;
    if (this.ending !== 'failure') return 'success';
    // After its callers have gone, an error is most likely the abort that it was sent. A refusal is a nested read's.
    if (this.abandoned || isRefusal(this.value) || abort === 'caller') return 'nothing';
    if (abort === 'deadline' || diagnosis === 'trouble' || database === 'trouble') return 'trouble';
    // A signal may be the loader's own deadline, for a later statement.
    if (abort) return 'doubt';
    if (database === 'answered' || diagnosis === 'bad-query') return 'alive';
    return diagnosis === 'bug' ? 'nothing' : 'doubt';
  }

  /** Counts its end, once. */
  private record(hasFailed: boolean, error: unknown, verdict: Verdict): void {
    if (!this.admission) return;
    const { clock, events } = this.state;
    const { name, group } = this.policy;
    const durationMs = clock.now() - this.startedAt;
    this.loadMs = Math.max(1, durationMs);
    if (hasFailed) group.counters.failures++;
    recordLatency(group.latency, durationMs);
    this.breaker?.report(this.admission, this.first.cacheKey.id, this.purpose === 'verify' ? 'nothing' : verdict);
    this.admission = undefined;
    if (!events.isObserved) return;
    const keys = this.keys();
    events.emit(
      hasFailed ? { type: 'failure', name, keys, durationMs, error } : { type: 'load', name, keys, durationMs },
    );
  }

  private keys(): string[] {
    return this.requests.map(({ cacheKey }) => cacheKey.key);
  }
}

/** The load, and those that wait for it, from the inside out. A recursion could overflow the stack. */
function* loadsAround(inner: Load): Generator<Load> {
  for (let load: ParentLoad | undefined = inner; load; load = load.outer) if (load instanceof Load) yield load;
}
