import type { Clock } from '../../support/clock.js';
import { CacheGuardError } from '../../support/errors.js';
import { SetMap, TransientMap } from '../../support/collections.js';
import { Fill } from '../load/fill.js';
import type { Filler } from '../load/filler.js';
import type { FillKind } from '../load/load.js';
import { failed, type Outcome } from '../load/outcome.js';
import { timedOut } from '../load/refusals.js';
import type { CacheCall, ReadRequest } from '../model/request.js';
import type { Entry } from '../model/entry.js';
import type { ChildRead, ParentLoad } from '../model/parent-load.js';
import type { Lookups } from '../tiers/lookups.js';

const TIMEOUT_SLACK = 0.1;
/** How many loads of one entry may run at once, where invalidations keep outdating them. */
const MOST_LOADS_OF_ONE_ENTRY = 4;

/** Coalesces reads: for each entry there is at most one fill of each kind that new callers can join. */
export class Singleflight {
  private readonly joinable: Partial<Record<FillKind, TransientMap<string, Fill>>> = {
    read: new TransientMap<string, Fill>(),
    peek: new TransientMap<string, Fill>(),
    refresh: new TransientMap<string, Fill>(),
  };
  /** Fills that an invalidation overtook. They run on for the callers who asked before it. */
  private readonly outdated = new SetMap<Fill>();
  /** The fills of each batch that have not set off yet. */
  private readonly boarding = new Map<CacheCall, Map<FillKind, Fill[]>>();

  constructor(
    private readonly filler: Filler,
    private readonly lookups: Lookups,
    private readonly clock: Clock,
  ) {}

  /** The fill that answers the request: one under way, or else a new one. */
  join(request: ReadRequest, kind: 'read' | 'peek'): Fill {
    const { id } = request.cacheKey;
    // Redis may have a stale value to serve during a refresh. Failing that, the refresh's lease makes the read wait.
    const joinsRefresh = kind === 'read' && !this.lookups.isAvailable;
    const fill = this.find(id, kind) ?? (joinsRefresh ? this.find(id, 'refresh') : undefined);
    if (!fill) return this.start(request, kind, undefined);
    if (request.parent && kind === 'read') refuseRecursion(request, request.parent, fill);
    request.call.holdArguments();
    fill.join(request);
    return fill;
  }

  /** What the load that this request would join has read so far, as notes. */
  notesSoFar({ cacheKey }: ReadRequest): unknown {
    return this.joinable.read!.get(cacheKey.id)?.notesSoFar;
  }

  /** A fill for this caller alone. */
  alone(request: ReadRequest, kind: 'private' | 'reload' | 'verify'): Fill {
    return this.start(request, kind, undefined);
  }

  /** A fill that replaces the entry; `undefined` if a load of it is under way. */
  refresh(request: ReadRequest, entry: Entry): Fill | undefined {
    const { id } = request.cacheKey;
    if (this.find(id, 'refresh') || this.find(id, 'read')?.missed) return undefined;
    request.call.markAnswered();
    return this.start(request.forRefresh(this.clock.now()), 'refresh', entry);
  }

  /** The fill's outcome, within the request's own timeout. A loader that waits for it lends out its slot meanwhile. */
  wait(fill: Fill, request: ReadRequest): Promise<Outcome> {
    const { parent, policy } = request;
    // A read that goes round again, or has a shorter timeout than the fill's, needs a timer of its own.
    const endsAt = request.startedAt + policy.timeoutMs;
    const endsSooner = fill.endsAt - endsAt > TIMEOUT_SLACK * policy.timeoutMs && fill.kind !== 'peek';
    const outcome = endsSooner ? this.until(endsAt, fill, request) : fill.outcome;
    if (!parent) return outcome;
    const done = parent.waitFor(fill);
    fill.promote();
    return outcome.finally(done);
  }

  private find(id: string, kind: FillKind): Fill | undefined {
    const fill = this.joinable[kind]?.get(id);
    if (!fill?.isOutdated) return fill;
    this.joinable[kind]!.delete(id);
    this.outdated.add(id, fill);
    fill.yieldIfOutdated();
    return undefined;
  }

  private start(request: ReadRequest, kind: FillKind, replaces: Entry | undefined): Fill {
    const { cacheKey, call, policy, parent } = request;
    if (parent && kind !== 'peek') refuseRecursion(request, parent, undefined);
    call.holdArguments();
    const fill = new Fill(request, kind, replaces, this.clock.now() + policy.timeoutMs, this.forget);
    this.joinable[kind]?.set(cacheKey.id, fill);

    // The loads of a key that is written all the time must not take every slot of its name.
    const older = this.outdated.get(cacheKey.id);
    if (older.size >= Math.min(MOST_LOADS_OF_ONE_ENTRY, policy.concurrency / 2)) {
      fill.holdBack(Promise.race(Array.from(older, ({ outcome }) => outcome.then(ignore, ignore))));
    }
    if (call.batchLoader) this.board(fill);
    else void this.filler.fill([fill]);
    return fill;
  }

  /** The fills that one batch starts in one go set off together, and so share a call of its loader. */
  private board(fill: Fill): void {
    const { call } = fill.request;
    let byKind = this.boarding.get(call);
    if (!byKind) {
      this.boarding.set(call, (byKind = new Map()));
      queueMicrotask(() => {
        this.boarding.delete(call);
        for (const fills of byKind!.values()) void this.filler.fill(fills);
      });
    }
    if (!byKind.get(fill.kind)?.push(fill)) byKind.set(fill.kind, [fill]);
  }

  private until(endsAt: number, fill: Fill, { policy, cacheKey, call }: ReadRequest): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      const timeOut = (): void => {
        call.markAnswered();
        resolve(failed(timedOut(policy, () => [cacheKey.key])));
      };
      const timer = this.clock.after(Math.max(0, endsAt - this.clock.now()), timeOut);
      void fill.outcome.then(resolve, reject).then(() => timer.cancel());
    });
  }

  private readonly forget = (fill: Fill): void => {
    const { id } = fill.request.cacheKey;
    const joinable = this.joinable[fill.kind];
    if (joinable?.get(id) === fill) joinable.delete(id);
    else this.outdated.delete(id, fill);
  };
}

function refuseRecursion({ cacheKey, policy }: ReadRequest, parent: ParentLoad, fill: Fill | undefined): void {
  if (!parent.isLoading(cacheKey.id) && !(fill && leadsTo(fill, parent, new Set()))) return;
  const message = `A loader of "${policy.name}" asks, directly or through others, for the key that it is loading.`;
  throw new CacheGuardError('RECURSIVE_LOAD', message);
}

function leadsTo({ load }: ChildRead, target: ParentLoad, seen: Set<ParentLoad>): boolean {
  if (!load || load.ended || seen.has(load)) return false;
  if (load === target) return true;
  seen.add(load);
  for (const child of load.children) if (leadsTo(child, target, seen)) return true;
  return false;
}

function ignore(): void {}
