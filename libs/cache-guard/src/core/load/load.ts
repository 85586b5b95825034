import type { Admission, Breaker } from '../../protection/breaker.js';
import { Slot } from '../../protection/limiter.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import type { Timer } from '../../support/clock.js';
import { isRefusal, refusal, type Refusal } from '../../support/errors.js';
import type { Child, Parent } from './load-scope.js';
import { isClientError } from '../../protection/client-errors.js';
import { LoadControl } from './load-control.js';
import type { Policy } from '../policy/policy.js';
import type { LoadContext, Read } from '../model/read-request.js';
import type { Runtime } from '../runtime.js';
import { recordLatency } from '../telemetry/counters.js';

/** How a call of a loader ended. An `answer` is a thrown 4xx; a `failure` is any other error, or a refusal. */
export interface Result {
  readonly kind: 'value' | 'answer' | 'failure';
  readonly value: unknown;
}

/** One key that a load is for. */
export interface Member {
  readonly read: Pick<Read<unknown>, 'address' | 'parent'>;
  readonly background: boolean;
  /** Another load waits for it. */
  readonly nested: boolean;
  /** Its callers have timed out. */
  readonly ended: boolean;
  /** Called just before the loader. */
  loading(): void;
}

/** One call of a loader, behind the limits and the breaker of its name. */
export class Load implements Parent {
  /** The reads that its loader waits for. */
  readonly children: Child[] = [];
  readonly context: LoadControl;
  ended = false;
  tainted = false;
  durationMs = 0;
  private readonly slot: Slot;
  private readonly breaker: Breaker | undefined;
  /** Set from the loader's start until its end has been recorded. */
  private admission: Admission | undefined;
  private startedAt: number | undefined;
  private abandoned: Refusal | undefined;
  private ids: ReadonlySet<string> | undefined;
  private waits = 0;
  private wanted: number;
  private grace: Timer | undefined;

  constructor(
    private readonly runtime: Runtime,
    private readonly policy: Policy,
    private readonly members: readonly Member[],
    private readonly loader: (context: LoadContext) => unknown,
  ) {
    this.wanted = members.length;
    this.context = new LoadControl(members.every((member) => member.background));
    this.slot = new Slot(
      policy.concurrency,
      members.some((member) => member.nested),
    );
    this.breaker = policy.breaker && policy.group.breakerWith(policy.breaker);
  }

  /** Waits for its turn and calls the loader. Never rejects. */
  async run(): Promise<Result> {
    const { group, rateLimit } = this.policy;
    let refused = this.enter();
    if (this.slot.turn) await this.slot.turn;
    if (rateLimit && !refused && !this.abandoned) refused = await this.takeToken(rateLimit);
    refused ??= this.abandoned ?? this.admit();
    if (refused) {
      this.end();
      if (!this.abandoned) group.refused(refused, () => this.keys());
      return { kind: 'failure', value: refused };
    }

    let result: Result;
    try {
      result = { kind: 'value', value: await this.call() };
    } catch (error) {
      result = { kind: isClientError(error) ? 'answer' : 'failure', value: error };
    }
    this.record(result);
    this.end();
    return result;
  }

  /** Says that one member's callers are gone. Without any, the load never starts, or is told to stop. */
  abandon(reason: Refusal): void {
    if (--this.wanted > 0 || this.ended) return;
    this.abandoned = reason;
    this.context.abort(reason);
    if (this.startedAt === undefined || reason.code === 'CLOSED') {
      this.end();
      return;
    }
    this.record({ kind: 'failure', value: reason });
    // The source is probably still working on it, so the slot stays taken for a while.
    this.grace = this.runtime.clock.after(this.policy.timeoutMs, () => this.end());
    this.runtime.overdue.add(this);
  }

  /** Frees the slot. */
  end(): void {
    if (this.ended) return;
    this.ended = true;
    if (this.grace) this.runtime.overdue.delete(this);
    this.grace?.cancel();
    if (this.startedAt !== undefined) this.runtime.ambient.leave();
    this.policy.group.limiter.release(this.slot);
  }

  /** Moves it ahead in the queue, because another load now waits for it. */
  promote(): void {
    this.policy.group.limiter.promote(this.slot);
  }

  waitFor(child: Child): () => void {
    const { limiter } = this.policy.group;
    this.children.push(child);
    if (this.waits++ === 0) limiter.setBlocked(this.slot, true);
    return () => {
      if (--this.waits > 0) return;
      this.children.length = 0;
      limiter.setBlocked(this.slot, false);
    };
  }

  isLoading(id: string): boolean {
    this.ids ??= new Set(this.members.map(({ read }) => read.address.id));
    return this.ids.has(id) || (this.parent?.isLoading(id) ?? false);
  }

  isProbing(breaker: Breaker): boolean {
    const isProbe = this.breaker === breaker && this.admission !== undefined && this.admission !== 'ordinary';
    return isProbe || (this.parent?.isProbing(breaker) ?? false);
  }

  taint(): void {
    this.tainted = true;
  }

  private enter(): Refusal | undefined {
    const { group, name, queue } = this.policy;
    if (this.breaker?.state === 'open') return this.breakerRefusal(this.breaker);
    if (group.limiter.enter(this.slot, queue)) return undefined;
    return refusal('QUEUE_FULL', `Too many loads of "${name}" are waiting: its queue of ${queue} is full.`);
  }

  private async takeToken(limit: RateLimit): Promise<Refusal | undefined> {
    const { shared, clock } = this.runtime;
    const { group, name } = this.policy;
    const waitMs =
      (await shared?.takeToken(name, limit)) ?? group.bucket.take(limit, shared?.instances ?? 1, clock.now());
    if (waitMs === 0) return undefined;
    return refusal('RATE_LIMITED', `Loads of "${name}" are over their limit of ${limit.perSecond} a second.`, waitMs);
  }

  private admit(): Refusal | undefined {
    const { breaker } = this;
    // A probe could never succeed if the loads that it waits for were refused.
    const isFree = !breaker || (breaker.state === 'half-open' && this.parent?.isProbing(breaker));
    this.admission = isFree ? 'ordinary' : breaker.admit(this.id);
    return this.admission ? undefined : this.breakerRefusal(breaker!);
  }

  private breakerRefusal({ retryAfterMs }: Breaker): Refusal {
    return refusal('BREAKER_OPEN', `The breaker of "${this.policy.name}" is open after failed loads.`, retryAfterMs);
  }

  private call(): unknown {
    const { ambient, clock, reporter } = this.runtime;
    const { name, group } = this.policy;
    const { background } = this.context;
    group.counters.loads++;
    if (background) group.counters.refreshes++;
    for (const member of this.members) member.loading();
    this.startedAt = clock.now();
    return ambient.enterLoad(this, () => reporter.around(name, this.members.length, this.context, this.loader));
  }

  private record({ kind, value: error }: Result): void {
    if (!this.admission) return;
    const { name, group } = this.policy;
    const durationMs = (this.durationMs = this.runtime.clock.now() - this.startedAt!);
    const failed = kind === 'failure';
    if (failed) group.counters.failures++;
    recordLatency(group.latency, durationMs);
    // A nested read that was turned away has its own name's limits to blame, not this one's source.
    if (isRefusal(error) && !this.abandoned) this.breaker?.withdraw(this.admission);
    else this.breaker?.report(this.admission, this.id, failed);
    this.admission = undefined;
    this.runtime.reporter.emit(() => {
      const load = { name, keys: this.keys(), durationMs };
      return failed ? { type: 'failure', ...load, error } : { type: 'load', ...load };
    });
  }

  private get id(): string {
    return this.members[0]!.read.address.id;
  }

  private get parent(): Parent | undefined {
    const { parent } = this.members[0]!.read;
    return parent?.ended ? undefined : parent;
  }

  private keys(): string[] {
    return this.members.map(({ read }) => read.address.key);
  }
}
