import { TokenBucket } from '../../protection/token-bucket.js';
import type { Timer } from '../../support/clock.js';
import type { Fill } from '../load/fill.js';
import type { Singleflight } from '../load/singleflight.js';
import type { Entry } from '../model/entry.js';
import type { CacheCall, ReadRequest } from '../model/request.js';
import type { Group } from '../policy/group.js';
import type { CacheState } from '../state.js';
import { Backoffs } from './backoffs.js';
import { explainMiss } from './explain.js';

/** The share of `concurrency` that reloads may take. */
const SHARE = 1 / 4;
/** A caller waits this long for a reload, or twice as long as the entry's own load took. */
const WAIT_MS = 1000;
/** A line that has not emptied after so long shows a source with no room, and nobody joins it for a while. */
const LINE = { waitMs: 250, closedMs: 1000 };

/** One call's reload. The ids of a batch share it, as they share a load. */
interface Turn {
  readonly granted: true | Promise<boolean>;
  /** Resolves when its callers have waited long enough. */
  readonly overdue: Promise<undefined>;
  readonly timer: Timer;
  readonly line: Line;
  users: number;
}

/** What one name's reloads have in common. */
class Source {
  /** One for each depth of nesting, so that no reload waits for the slot of the load that waits for it. */
  readonly lines: Line[] = [];
  /** Paces the misses of `get`. */
  readonly misses = new TokenBucket();

  get reloads(): number {
    return this.lines.reduce((sum, { running }) => sum + running, 0);
  }
}

/**
 * While Redis is away, an entry in L1 may have been invalidated elsewhere. This loads those that are in doubt again,
 * with only the room that their source has to spare. Whoever gets no reload is served the entry.
 */
export class OutageReloads {
  private readonly sources = new WeakMap<Group, Source>();
  private readonly turns = new Map<CacheCall, Turn>();
  private readonly underWay = new Map<string, Promise<unknown>>();
  private readonly withheld = new WeakSet<Entry>();
  private readonly backoffs: Backoffs;

  constructor(
    private readonly state: CacheState,
    private readonly singleflight: Singleflight,
  ) {
    this.backoffs = new Backoffs(state);
  }

  /**
   * Loads the entry again if it is in doubt and there is room. Resolves to the fill, if that has succeeded in time.
   * Otherwise the caller is to take what L1 holds by then. A caller that need not wait at all gets no promise.
   */
  start(request: ReadRequest, entry: Entry): Promise<Fill | undefined> | undefined {
    const { call, cacheKey } = request;
    if (!this.state.local.isInDoubt(entry) || this.backoffs.isPaused(cacheKey.id)) return undefined;
    call.holdArguments();
    const anothers = this.underWay.get(cacheKey.id);
    if (anothers) return anothers.then(ignore, ignore);
    const turn = this.turns.get(call) ?? this.takeTurn(request, entry);
    if (!turn) return undefined;
    const overdue = turn.overdue.then(() => void (call.isAnswered = true));
    const waiting = Promise.race([this.reload(request, turn), overdue]);
    this.underWay.set(cacheKey.id, waiting);
    return waiting;
  }

  /**
   * Whether a `get` of an entry in doubt should miss, so that its caller loads. Nothing shows how busy that makes the source, so only
   * `concurrency` entries a second begin to miss.
   */
  withholds({ policy }: ReadRequest, entry: Entry): boolean {
    if (!this.state.local.isInDoubt(entry)) return false;
    if (this.withheld.has(entry)) return true;
    const waitMs = this.sourceOf(policy.group).misses.take(
      { perSecond: policy.concurrency },
      1,
      this.state.clock.now(),
    );
    if (waitMs === 0) this.withheld.add(entry);
    return waitMs === 0;
  }

  private async reload(request: ReadRequest, turn: Turn): Promise<Fill | undefined> {
    const { id } = request.cacheKey;
    let isGranted = true;
    turn.users++;
    try {
      if (turn.granted !== true) isGranted = await turn.granted;
      if (!isGranted) return undefined;
      const fill = this.singleflight.join(request, 'read');
      explainMiss(this.state, request, fill);
      const outcome = await this.singleflight.wait(fill, request);
      if (outcome.kind === 'failed' || (outcome.kind === 'loaded' && outcome.stale)) this.backoffs.failed(id);
      else this.backoffs.succeeded(id);
      if (outcome.kind !== 'failed' || !this.state.local.peek(id)) return fill;
      request.policy.group.logHidden('its value in memory is served', outcome.error);
      return undefined;
    } finally {
      this.underWay.delete(id);
      if (--turn.users === 0) {
        this.turns.delete(request.call);
        turn.timer.cancel();
        if (isGranted) turn.line.leave();
      }
    }
  }

  private takeTurn(request: ReadRequest, { loadMs }: Entry): Turn | undefined {
    const { group, concurrency, softTimeoutMs } = request.policy;
    const depth = request.parent ? request.parent.depth + 1 : 0;
    const source = this.sourceOf(group);
    const hasRoom = (): boolean => this.hasRoom(request, source.reloads, depth);
    const line = (source.lines[depth] ??= new Line());
    const granted = hasRoom() && line.enter(Math.ceil(concurrency * SHARE), hasRoom);
    if (!granted) return undefined;
    let timer!: Timer;
    const overdue = new Promise<undefined>((resolve) => {
      timer = this.state.clock.after(softTimeoutMs ?? Math.max(WAIT_MS, 2 * loadMs), () => resolve(undefined));
    });
    const turn = { granted, overdue, timer, line, users: 0 };
    this.turns.set(request.call, turn);
    return turn;
  }

  /** The `depth` loads that wait for this read leave the source idle. A reload may be the breaker's only probe. */
  private hasRoom({ policy }: ReadRequest, reloads: number, depth: number): boolean {
    const { group, concurrency, rateLimit } = policy;
    // A source with a single slot has room while that is free.
    if (!group.bulkheads.isHalfFree(Math.max(2, concurrency), reloads + depth)) return false;
    return (
      !rateLimit || group.bucket.canSpare(reloads + 1, rateLimit, this.state.shared!.instances, this.state.clock.now())
    );
  }

  private sourceOf(group: Group): Source {
    if (!this.sources.has(group)) this.sources.set(group, new Source());
    return this.sources.get(group)!;
  }
}

/** Lets a burst of reloads through a few at a time. With no line, the same entries would come too late every time. */
class Line {
  running = 0;
  private readonly waiting = new Set<{ hasRoom(): boolean; answer(isGranted: boolean): void }>();
  private timer: NodeJS.Timeout | undefined;
  private closedUntil = 0;

  /** Whether the caller gets a slot, which it must then {@link leave}. */
  enter(slots: number, hasRoom: () => boolean): boolean | Promise<boolean> {
    if (this.running < slots) {
      this.running++;
      return true;
    }
    if (performance.now() < this.closedUntil) return false;
    this.timer ??= setTimeout(() => this.close(), LINE.waitMs);
    return new Promise((answer) => this.waiting.add({ hasRoom, answer }));
  }

  leave(): void {
    this.running--;
    const [next] = this.waiting;
    if (!next) return;
    if (!next.hasRoom()) return this.close();
    this.waiting.delete(next);
    this.running++;
    next.answer(true);
    if (this.waiting.size === 0) this.stopTimer();
  }

  private close(): void {
    this.stopTimer();
    this.closedUntil = performance.now() + LINE.closedMs;
    for (const waiter of this.waiting) waiter.answer(false);
    this.waiting.clear();
  }

  private stopTimer(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }
}

function ignore(): undefined {}
