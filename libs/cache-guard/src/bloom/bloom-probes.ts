import type { Clock } from '../support/clock.js';
import { BoundedMap } from '../support/collections.js';
import { fingerprint } from './bloom-store.js';

/** The part of a probe that each refused id uses up. A scan of over 40 times the rate thus gets no further probes. */
const REFUSAL_COST = 1 / 40;
/** How far a scan can overdraw the probes, in seconds' worth. The next one comes soon after it has ended. */
const MOST_DEBT_SECONDS = 0.4;
/** For each row that a probe finds, so many of the ids that waited are probed too. */
const PROBES_PER_FIND = 10;
const LONGEST_WAIT_MS = 2000;
/** An id that so many probes have missed is taken for a dead link, which must not use up the probes of other ids. */
const MISSES_OF_DEAD_LINK = 5;
const MOST_MISSED_IDS = 1000;

/** The probes that are under way together. */
interface Round {
  running: number;
  found: number;
  /** How many further probes its finds have paid for so far. */
  handedOut: number;
  readonly ended: Promise<unknown>;
  readonly end: () => void;
}

/**
 * Decides which of the ids that a filter refuses are loaded anyway, since rows get inserted without being added.
 * Only the probes that find nothing count against the rate, so any number of such rows can be read at once.
 */
export class BloomProbes {
  private tokens = Infinity;
  private refilledAt = 0;
  private round: Round | undefined;
  private readonly ids = new Set<string>();
  /** How many probes have missed each id, by its hash. */
  private readonly misses = new BoundedMap<number, number>(MOST_MISSED_IDS);

  constructor(
    private readonly perSecond: () => number,
    /** Takes in an id that a probe has found, and resolves to whether the find can be believed. Never rejects. */
    private readonly onFound: (id: unknown) => Promise<boolean>,
    private readonly clock: Clock,
  ) {}

  /** Whether the rate allows one more probe. A dead link leaves half of them. */
  take(id: unknown): boolean {
    const [rate, now] = [this.perSecond(), this.clock.now()];
    if (rate === 0) return false;
    const most = Math.max(1, rate);
    this.tokens = Math.min(most, this.tokens + ((now - this.refilledAt) * rate) / 1000);
    this.refilledAt = now;
    if (this.tokens < 1 || (this.tokens < (most + 1) / 2 && this.isDeadLink(id))) return false;
    this.tokens--;
    return true;
  }

  /** Whether a probe of this id is under way. */
  isProbing(id: unknown): boolean {
    return this.ids.has(String(id));
  }

  /** Follows a probe to its end. */
  async follow(id: unknown, exists: Promise<boolean>): Promise<void> {
    const round = (this.round ??= this.newRound());
    round.running++;
    this.ids.add(String(id));
    if (!(await exists)) {
      this.misses.set(hashOf(id), (this.misses.get(hashOf(id)) ?? 0) + 1);
    } else if (await this.onFound(id)) {
      round.found++;
      this.tokens++;
    }
    this.ids.delete(String(id));
    if (--round.running === 0) round.end();
  }

  /**
   * For ids that got no probe, if others are under way. Resolves when those have ended: to how many of the ids may
   * have one beyond the rate, or to `undefined` if no row was found.
   */
  wait(count: number): Promise<number | undefined> | undefined {
    const { round } = this;
    return round?.ended.then(() => {
      if (round.found === 0) return undefined;
      const granted = Math.min(count, round.found * PROBES_PER_FIND - round.handedOut);
      round.handedOut += granted;
      return granted;
    });
  }

  /** Counts ids that were refused with no probe. Dead links are no scan. */
  refused(ids: readonly unknown[]): void {
    const count = ids.filter((id) => !this.isDeadLink(id)).length;
    this.tokens = Math.max(this.tokens - count * REFUSAL_COST, -MOST_DEBT_SECONDS * this.perSecond());
  }

  private isDeadLink(id: unknown): boolean {
    return (this.misses.get(hashOf(id)) ?? 0) >= MISSES_OF_DEAD_LINK;
  }

  private newRound(): Round {
    let resolve!: () => void;
    const ended = new Promise<void>((settle) => (resolve = settle));
    const round: Round = {
      running: 0,
      found: 0,
      handedOut: 0,
      ended,
      end: () => {
        if (this.round === round) this.round = undefined;
        clearTimeout(timer);
        resolve();
      },
    };
    // A source that hangs must not hold up the refusals.
    const timer = setTimeout(round.end, LONGEST_WAIT_MS).unref();
    return round;
  }
}

function hashOf(id: unknown): number {
  return fingerprint(String(id))[0];
}
