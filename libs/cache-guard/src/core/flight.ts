import type { Timer } from '../support/clock.js';
import { refusal, type Refusal } from '../support/errors.js';
import { Batch, type BatchMember } from './batch.js';
import { isNotFound } from './client-errors.js';
import { commit, newEntry } from './commit.js';
import { NO_TAGS, tagsOf } from './drafter.js';
import type { Entry } from './entry.js';
import type { Watch } from './journal.js';
import { LeaseWait } from './lease-wait.js';
import { Load, type Result } from './load.js';
import type { Found } from './lookups.js';
import type { Loader, Read } from './read.js';
import type { Runtime } from './runtime.js';
import type { Lease } from './shared-tier.js';

/** A read that can load. */
export type LoadingRead = Read<Loader | Batch>;

/** How a flight ended. */
export interface Outcome {
  /** What its loader did; `undefined` if another instance filled the entry. */
  readonly result: Result | undefined;
  /** The value in a form that can be copied, stored or not. */
  readonly entry: Entry | undefined;
  /** Callers other than the one whose loader ran may have it. */
  readonly shareable: boolean;
  /** The journal's position when the value was read. Whoever had asked by then may have it in any case. */
  readonly since: number;
  /** No invalidation of it is known, so later callers may have it too. */
  readonly current: boolean;
}

/** A `shared` flight answers every caller of its entry, a `private` one only its own, and a `refresh` has none. */
export type FlightKind = 'shared' | 'private' | 'refresh';

/** One attempt of this instance to fill one entry: lease, load, fenced store. */
export class Flight implements BatchMember {
  readonly outcome: Promise<Outcome>;
  load: Load | undefined;
  nested: boolean;
  ended = false;
  private settle!: (outcome: Outcome) => void;
  private readonly watch: Watch;
  private readonly deadline: Timer;
  private lease: Lease | undefined;
  private leaseWait: LeaseWait | undefined;
  private isLoading = false;
  /** An old value of the entry may be in some instance's L1. */
  private hadOldValue = false;
  private earlyTags: readonly string[] | undefined;

  constructor(
    private readonly runtime: Runtime,
    readonly read: LoadingRead,
    readonly kind: FlightKind,
    private readonly onEnd: (flight: Flight) => void,
  ) {
    const { name, timeoutMs, group } = read.policy;
    this.outcome = new Promise((resolve) => (this.settle = resolve));
    this.nested = read.parent !== undefined;
    this.watch = runtime.journal.watch(this.key);
    this.watch.onNews = () => this.takeNews();
    this.deadline = runtime.clock.after(timeoutMs, () => {
      const timeout = refusal('TIMEOUT', `A load of "${name}" did not end within its timeout of ${timeoutMs} ms.`);
      group.refused(timeout, () => [this.key]);
      this.abandon(timeout);
    });
  }

  get key(): string {
    return this.read.address.key;
  }

  get background(): boolean {
    return this.kind === 'refresh';
  }

  /** Sets off. `found` is what Redis held a moment ago; `replaces` is a fresh entry that a refresh must not settle for. */
  start(found?: Found, replaces?: Entry): void {
    this.run(found, replaces).catch((error: unknown) => this.fail(error));
  }

  /** Whether its loader began before an invalidation, so that a new caller must not wait for it. */
  isOutdated(): boolean {
    const { journal } = this.runtime;
    if (!this.isLoading) return false;
    const tags = journal.lastTagAt > this.watch.since ? this.tagsWithoutResult() : NO_TAGS;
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

  loading(): void {
    if (this.ended) return;
    this.isLoading = true;
    this.runtime.journal.restart(this.watch);
  }

  private async run(found: Found | undefined, replaces: Entry | undefined): Promise<void> {
    const { address, policy, source, args } = this.read;
    if (this.kind !== 'private' && this.runtime.lookups) {
      const wait = (this.leaseWait = new LeaseWait(this.runtime, address, policy, replaces));
      const { lease, filled, sawOldValue } = await wait.run(found);
      this.leaseWait = undefined;
      this.lease = lease;
      this.hadOldValue = sawOldValue;
      if (this.ended) return this.takeLease()?.release();
      if (filled) return this.end({ result: undefined, shareable: true, ...filled });
    }

    const result = await (source instanceof Batch
      ? source.load(args[0], this)
      : (this.load = new Load(this.runtime, policy, [this], (context) => source(context, args))).run());
    if (this.ended) return;
    // What remains waits on Redis alone, which has a bound of its own.
    this.deadline.cancel();
    if (result.kind === 'failure') this.fail(result.value);
    else this.end(await this.keep(result, this.load!));
  }

  private async keep(result: Result, load: Load): Promise<Outcome> {
    const { runtime, watch } = this;
    const { address, policy, source, args } = this.read;
    const { since } = watch;
    const { notes, isPrivate } = load.context;
    const thrown = result.kind === 'answer';
    if (this.kind === 'private') return { result, entry: undefined, shareable: false, since, current: true };

    // A batch loader's 404 says nothing about any one id.
    const keepable = !isPrivate && (!thrown || (isNotFound(result.value) && !(source instanceof Batch)));
    const product = { value: result.value, thrown, notes, loadMs: load.durationMs };
    const content = keepable ? runtime.drafter.draft(policy, product, args) : undefined;
    const lease = this.takeLease();
    const entry = content && newEntry(runtime, address, content, lease);
    const tags = content?.tags ?? this.tagsWithoutResult();
    const storable = entry !== undefined && content!.keepMs > 0;

    let current: boolean;
    if (load.tainted) {
      lease?.release();
      current = runtime.journal.isCurrent(watch, tags);
    } else if (storable) {
      current = await commit(runtime, address, entry, lease, watch);
    } else {
      // The source has answered, so the old value is known to be wrong.
      const held = (await lease?.remove()) ?? true;
      current = held && runtime.journal.isCurrent(watch, tags);
      if (current) runtime.local.remove(address.id);
    }
    const isGone = !storable || thrown || result.value === null || result.value === undefined;
    if (this.hadOldValue && current && isGone && !load.tainted) {
      await runtime.shared?.publish([{ kind: 'forget', name: this.key }]);
    }
    return { result, entry, shareable: !isPrivate && (thrown || entry !== undefined), since, current };
  }

  private takeNews(): void {
    this.leaseWait?.wake();
    // Redis would refuse the store anyway. Letting go now spares other instances the wait.
    const { watch } = this;
    if (this.isLoading && (watch.keyTouched || this.runtime.journal.voids(NO_TAGS, watch.since))) {
      this.takeLease()?.release();
    }
  }

  /** The tags that are known before there is a result, or when there will be none. */
  private tagsWithoutResult(): readonly string[] {
    try {
      return (this.earlyTags ??= tagsOf(this.read.policy, undefined, this.read.args));
    } catch {
      return (this.earlyTags = NO_TAGS);
    }
  }

  private takeLease(): Lease | undefined {
    const { lease } = this;
    this.lease = undefined;
    return lease;
  }

  private fail(error: unknown): void {
    const result: Result = { kind: 'failure', value: error };
    this.end({ result, entry: undefined, shareable: true, since: this.watch.since, current: true });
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
