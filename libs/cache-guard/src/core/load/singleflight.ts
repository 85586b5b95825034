import { Chain, listOf, SetMap, TransientMap } from '../../support/collections.js';
import { CacheGuardError } from '../../support/errors.js';
import type { Entry } from '../model/entry.js';
import type { ChildRead, ParentLoad } from '../model/parent-load.js';
import type { CacheCall, ReadRequest } from '../model/request.js';
import type { CacheState } from '../state.js';
import { failed, Fill, type FillKind, type Outcome } from './fill.js';
import { closed, Flight, timedOut } from './flight.js';
import { NestedReads } from './nested-reads.js';
import type { Store } from './store.js';

const TIMEOUT_SLACK = 0.1;
/** How many loads of one entry may run at once, where invalidations keep outdating them. */
const MOST_LOADS_OF_ONE_ENTRY = 4;

/**
 * Coalesces reads: for each entry there is at most one fill of each kind that new callers can join.
 *
 * A {@link Fill} is what the callers of one entry wait for. A {@link Flight} takes one call's fills to Redis, and runs
 * a `Load`, which is one call of the loader, for those that miss.
 */
export class Singleflight {
  readonly nested: NestedReads;
  private readonly joinable: Partial<Record<FillKind, TransientMap<string, Fill>>> = {
    read: new TransientMap<string, Fill>(),
    peek: new TransientMap<string, Fill>(),
    refresh: new TransientMap<string, Fill>(),
  };
  /** Fills that an invalidation overtook. They run on for the callers who asked before it. */
  private readonly outdated = new SetMap<Fill>();
  /** The fills of each batch that have not set off yet. */
  private readonly gathering = new WeakMap<CacheCall, Map<FillKind, Fill[]>>();
  private readonly flights = new Chain<Flight>();

  constructor(
    private readonly state: CacheState,
    private readonly store: Store,
  ) {
    this.nested = new NestedReads(state, store);
  }

  /** The fill that answers the request: one under way, or else a new one. */
  join(request: ReadRequest, kind: 'read' | 'peek'): Fill {
    const { id } = request.cacheKey;
    // Redis may have a stale value to serve during a refresh. Failing that, the refresh's lease makes the read wait.
    const joinsRefresh = kind === 'read' && !this.state.lookups.isAvailable;
    const fill = this.find(id, kind) ?? (joinsRefresh ? this.find(id, 'refresh') : undefined);
    if (!fill) return this.start(request, kind);
    if (request.parent && kind === 'read') refuseRecursion(request, fill);
    request.call.holdArguments();
    fill.join(request);
    return fill;
  }

  /** The fill that a read of this entry would join, outdated or not. */
  underWay(id: string): Fill | undefined {
    return this.joinable.read!.get(id);
  }

  /** A fill that replaces the entry; `undefined` if a load of it is under way. */
  refresh(request: ReadRequest, entry: Entry): Fill | undefined {
    const { id } = request.cacheKey;
    if (this.find(id, 'refresh') || this.find(id, 'read')?.missed) return undefined;
    request.call.isAnswered = true;
    return this.start(request.forRefresh(this.state.clock.now()), 'refresh', entry);
  }

  /** A new fill. Others can join it only if it is a `read`, a `peek` or a `refresh`. */
  start(request: ReadRequest, kind: FillKind, replaces?: Entry): Fill {
    const { cacheKey, call, policy, parent } = request;
    if (parent && kind !== 'peek') {
      refuseRecursion(request, undefined);
      (parent.root.nestedIds ??= new Set()).add(cacheKey.id);
    }
    call.holdArguments();
    const fill = new Fill(request, kind, replaces, this.state.clock.now() + policy.timeoutMs, this.forget);
    this.joinable[kind]?.set(cacheKey.id, fill);
    // The loads of a key that is written all the time must not take every slot of its name.
    const older = this.outdated.get(cacheKey.id);
    if (older.size >= Math.min(MOST_LOADS_OF_ONE_ENTRY, policy.concurrency / 2)) {
      const release = (): undefined => (fill.turn = undefined);
      fill.turn = Promise.race(Array.from(older, ({ outcome }) => outcome)).then(release, release);
    }
    if (call.batchLoader) this.gather(fill);
    else this.setOff(listOf(fill));
    return fill;
  }

  /** The fill's outcome, within the request's own timeout. A loader that waits for it lends out its slot meanwhile. */
  wait(fill: Fill, request: ReadRequest): Promise<Outcome> {
    const { parent, policy } = request;
    // A read that goes round again, or has a shorter timeout than the fill's, needs a timer of its own.
    const endsAt = request.startedAt + policy.timeoutMs;
    const endsSooner = fill.endsAt - endsAt > TIMEOUT_SLACK * policy.timeoutMs;
    const outcome = endsSooner ? this.until(endsAt, fill, request) : fill.outcome;
    if (!parent) return outcome;
    const done = parent.waitFor(fill);
    fill.promote();
    return outcome.finally(done);
  }

  /** What Redis holds from now on, fresh or stale. */
  async peek(request: ReadRequest): Promise<Entry | undefined> {
    const askedAt = this.state.invalidations.advance();
    for (;;) {
      const fill = this.join(request, 'peek');
      const outcome = await fill.outcome;
      if (outcome.kind !== 'lookup') return undefined;
      // A lookup that was sent before the request may have missed a `set` or an invalidation.
      if (askedAt > outcome.since) continue;
      if (fill.request !== request && this.nested.isUnprovable(request, fill, outcome)) continue;
      if (request.parent) this.nested.report(request, fill, outcome);
      return outcome.entry;
    }
  }

  /** Ends every flight and load with a refusal. */
  abandonAll(): void {
    const flights: Flight[] = [];
    this.flights.forEach((flight) => flights.push(flight));
    const reason = closed();
    for (const flight of flights) flight.abandon(reason);
  }

  private find(id: string, kind: FillKind): Fill | undefined {
    const fill = this.joinable[kind]?.get(id);
    if (!fill?.isOutdated) return fill;
    this.joinable[kind]!.delete(id);
    this.outdated.add(id, fill);
    fill.yieldIfOutdated();
    return undefined;
  }

  /** The fills that one batch starts in one go set off together, and so share a call of its loader. */
  private gather(fill: Fill): void {
    const { call } = fill.request;
    let byKind = this.gathering.get(call);
    if (!byKind) {
      this.gathering.set(call, (byKind = new Map()));
      queueMicrotask(() => {
        this.gathering.delete(call);
        for (const fills of byKind!.values()) this.setOff(fills);
      });
    }
    if (!byKind.get(fill.kind)?.push(fill)) byKind.set(fill.kind, listOf(fill));
  }

  private setOff(fills: readonly Fill[]): void {
    void new Flight(this.state, this.store, this.flights, fills).run();
  }

  private until(endsAt: number, fill: Fill, { policy, cacheKey, call }: ReadRequest): Promise<Outcome> {
    const { clock } = this.state;
    return new Promise((resolve, reject) => {
      const timer = clock.after(Math.max(0, endsAt - clock.now()), () => {
        call.isAnswered = true;
        resolve(failed(timedOut(policy, [cacheKey.key])));
      });
      void fill.outcome.then(resolve, reject).then(() => timer.cancel());
    });
  }

  private readonly forget = (fill: Fill): void => {
    const { id } = fill.cacheKey;
    const joinable = this.joinable[fill.kind];
    if (joinable?.get(id) === fill) joinable.delete(id);
    else this.outdated.delete(id, fill);
  };
}

/** Throws if a loader would wait for itself. `joined` is the fill that its request is about to join. */
function refuseRecursion({ cacheKey, policy, parent }: ReadRequest, joined: Fill | undefined): void {
  const { root } = parent!;
  // Only an id that was loaded before under this root can recur. Walking up for every id would take quadratic time.
  let outer = root.isLoading(cacheKey.id) || root.nestedIds?.has(cacheKey.id) ? parent : undefined;
  while (outer && !outer.isLoading(cacheKey.id)) outer = outer.outer;
  if (!outer && !(joined && leadsTo(joined, parent!))) return;
  const message = `A loader of "${policy.name}" asks, directly or through others, for the key that it is loading.`;
  throw new CacheGuardError('RECURSIVE_LOAD', message);
}

/** Whether the read waits for `target`, directly or through other loads. */
function leadsTo(read: ChildRead, target: ParentLoad): boolean {
  // The loop also visits what is added to the set meanwhile.
  const loads = new Set([read.load]);
  for (const load of loads) {
    if (!load || load.ended) continue;
    if (load === target) return true;
    for (const child of load.children ?? []) loads.add(child.load);
  }
  return false;
}
