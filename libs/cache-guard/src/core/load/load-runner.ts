import { withInputs } from '../../inputs/inputs.js';
import { Chain } from '../../support/collections.js';
import { INDEPENDENT, type Dependencies, type Proof } from '../model/dependencies.js';
import { isMissing, type Draft, type Entry } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import type { ReplicaLag } from '../tiers/replica-lag.js';
import type { EntryFactory } from '../write/entry-factory.js';
import type { InputReport } from '../write/input-report.js';
import type { Store, StoreRequest } from '../write/store.js';
import { dependenciesOf } from '../model/tags.js';
import { endIfAbsent } from './bloom-check.js';
import type { Fill } from './fill.js';
import { Load, type LoadParts, type LoadResult } from './load.js';
import { failed, type Loaded } from './outcome.js';
import { closed } from './refusals.js';

/** What the source said about one fill, and what its loader read to find that out. */
interface Product {
  readonly value: unknown;
  readonly thrown: boolean;
  readonly notFound: boolean;
  readonly inherited: Dependencies;
  /** When it must be dropped, as a lagging replica may have given it. */
  readonly deadline: number | undefined;
  readonly proof: Promise<Proof | undefined> | undefined;
}

/** Runs the loader for fills that may load, answers their callers, and hands the results to the store. */
export class LoadRunner {
  /** A load that runs on past its timeout stays here for as long as it holds its slot. */
  private readonly loads = new Chain<Load>();

  constructor(
    private readonly parts: LoadParts,
    private readonly factory: EntryFactory,
    private readonly store: Store,
    private readonly report: InputReport,
    private readonly lag: ReplicaLag | undefined,
  ) {}

  /** One call of the loader, for all of the fills. Never rejects. */
  async run(granted: readonly Fill[]): Promise<void> {
    const fills = granted.filter(({ ended }) => !ended);
    if (fills.length === 0) return;
    const requests = fills.map(({ request }) => request);
    const nested = fills.some((fill) => fill.nested);
    const { kind, endsAt } = fills[0]!;
    const load = new Load(this.parts, requests, kind, nested, endsAt, this.loads);
    for (const fill of fills) fill.startLoading(load);

    const result = await load.run();
    try {
      const mayBeKept = result.kind !== 'failure' && kind !== 'private';
      const deadlines =
        this.lag?.isOn && mayBeKept ? await this.deadlines(this.lag, requests, load, result) : undefined;
      if (result.kind === 'failure') for (const fill of fills) this.fail(fill, result);
      else if (!load.ended && !load.context.wasInterrupted) this.answer(fills, load, result, deadlines);
    } catch (error) {
      for (const fill of fills) fill.reject(error);
    }
    load.end();
  }

  abandonAll(): void {
    const reason = closed();
    while (this.loads.first) this.loads.first.abandon(reason);
  }

  private fail(fill: Fill, { value, abort }: LoadResult): void {
    if (!abort) fill.takeLease()?.giveUp();
    fill.end(failed(value, abort, !fill.load!.context.isPrivate));
  }

  private deadlines(lag: ReplicaLag, requests: ReadRequest[], load: Load, result: LoadResult): Promise<number[]> {
    const inherited = load.collector?.dependencies ?? INDEPENDENT;
    const results = requests.map((request) => {
      const value = result.kind === 'value' ? valueOf(request, result) : undefined;
      return [request.cacheKey.key, dependenciesOf(request, value, inherited)] as const;
    });
    return lag.deadlines(results, load.startedAt);
  }

  private answer(fills: readonly Fill[], load: Load, result: LoadResult, deadlines: number[] | undefined): void {
    const thrown = result.kind !== 'value';
    const notFound = result.kind === 'not-found';
    const inherited = load.collector?.dependencies ?? INDEPENDENT;
    const proof = load.collector?.proof;
    let keepMs = 0;
    for (let index = 0; index < fills.length; index++) {
      const fill = fills[index]!;
      const value = valueOf(fill.request, result);
      if (endIfAbsent(fill, result.kind, value)) continue;
      const product = { value, thrown, notFound, inherited, deadline: deadlines?.[index], proof };
      const made = this.draft(fill, load, product);
      const draft = typeof made === 'object' ? made : undefined;
      keepMs = Math.max(keepMs, draft?.keepMs ?? 0);
      fill.end(this.save(fill, load, product, draft, typeof made === 'object' ? made.unstorable : made));
    }
    if (proof && keepMs > 0) this.store.retain(proof, keepMs);
  }

  private draft(
    { kind, request, isShared }: Fill,
    load: Load,
    { value, thrown, notFound, inherited, deadline }: Product,
  ): Draft | UnstorableReason | undefined {
    const { notes, isPrivate, recorded } = load.context;
    // Of the client errors only a not-found is kept, and a batch loader's says nothing about any one id.
    const isKept = !thrown || (notFound && !request.call.batchLoader);
    if (kind === 'private' || !isKept) return undefined;
    if (isPrivate) return 'private';
    const admits = (): boolean => !recorded || this.report.admits(request.policy.group, recorded, thrown);
    if (recorded?.uncomparable && !admits()) return 'context';
    const made = this.factory.draft(request, {
      value,
      thrown,
      notes,
      loadMs: Math.max(1, load.durationMs),
      inherited,
      isShared,
      untracked: load.collector?.unexcused,
    });
    if (typeof made !== 'object') return made;
    // After the draft, which logs what is wrong with the value that made a rerun necessary.
    if (load.wasRerun) return 'private';
    // Only now, since the result may hold a store of the context, which encoding it has read.
    if (!admits()) return 'context';
    const draft = recorded?.inputs ? { ...made, notes: withInputs(notes, recorded.inputs) } : made;
    return deadline === undefined ? draft : this.lag!.shorten(draft, deadline, request.policy);
  }

  private save(
    fill: Fill,
    load: Load,
    product: Product,
    draft: Draft | undefined,
    unfit: UnstorableReason | undefined,
  ): Loaded {
    const { value, thrown, notFound, inherited, proof } = product;
    const { request } = fill;
    const { cacheKey, policy } = request;
    const { fence, context, isStale: stale } = load;
    const dependencies = draft ?? dependenciesOf(request, thrown ? undefined : value, inherited);
    const current = fence!.holds(cacheKey.key, dependencies);
    const lease = fill.takeLease() ?? fill.lateLease;
    const missing = isMissing(value, thrown);
    const result = { cacheKey, policy, draft, missing, current, lease, old: fill.lookup.entry, proof };
    const entry = this.hand(fill, stale, result);
    const shareable = !context.isPrivate && (thrown || entry !== undefined);
    const stored = !stale && draft !== undefined && draft.keepMs > 0 && !draft.localOnly;
    const unstorable = unfit ?? (draft && (stale ? 'stale' : current && draft.keepMs > 0 ? undefined : 'invalidated'));
    if (unstorable && fill.kind !== 'verify') policy.group.uncached.unstorable[unstorable]++;
    const notes = draft?.notes ?? context.notes;
    // Whoever joined it may have asked after the replica had caught up, so they all count as too late.
    const isOverdue = product.deadline !== undefined && product.deadline <= this.parts.clock.now();
    const since = isOverdue ? -1 : fence!.since;
    return {
      kind: 'loaded',
      value,
      thrown,
      notFound,
      entry,
      notes,
      dependencies,
      proof,
      shareable,
      stored,
      unstorable,
      draft: fill.isAlone ? draft : undefined,
      stale,
      since,
      current: current && !isOverdue,
    };
  }

  /** Hands a result to the store, and returns the entry that its callers share. */
  private hand({ isAlone, ended }: Fill, stale: boolean, result: StoreRequest): Entry | undefined {
    if (isAlone) return undefined;
    if (stale) return this.store.skip(result);
    return ended ? void this.store.saveLate(result) : this.store.save(result);
  }
}

function valueOf({ call, id }: ReadRequest, { kind, value }: LoadResult): unknown {
  return call.batchLoader && kind === 'value' ? (value as Map<unknown, unknown>).get(id) : value;
}
