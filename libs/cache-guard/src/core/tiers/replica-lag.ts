import type { Clock } from '../../support/clock.js';
import { GenerationMap } from '../../support/collections.js';
import type { Change } from '../model/change.js';
import { EVERYTHING, type Dependencies } from '../model/dependencies.js';
import type { Draft } from '../model/entry.js';
import type { Policy } from '../policy/policy.js';
import { isReachable, type SharedTier } from './shared-tier.js';

/** For an app that has read replicas and does not say how far they lag. Rails assumes the same. */
export const DEFAULT_LAG_MS = 2000;
/** Names remembered in each of two generations. */
const NAMES_PER_GENERATION = 50_000;
/** The names of a change that reaches every entry, and of any change at all. */
const ALL = '*';
const ANY = '?';

/**
 * Ends the life of an entry that a lagging replica may have answered, at the time when the replica has caught up.
 * That time is stored with the entry, so nobody has to be there to drop it.
 *
 * Redis knows of changes that this instance has not heard, or was not running for. The instance knows of those that
 * Redis has no record of, such as those made in an outage. Both are asked.
 */
export class ReplicaLag {
  /** When the lag of each name's last change ends. */
  private readonly ends = new GenerationMap(NAMES_PER_GENERATION);

  constructor(
    /** `undefined` if the app has not set it. */
    private lagMs: number | undefined,
    private readonly shared: SharedTier | undefined,
    private readonly clock: Clock,
  ) {}

  /** Whether a load may read from a replica that lags. */
  get isOn(): boolean {
    return Boolean(this.lagMs);
  }

  /** How far a replica may lag. */
  get ms(): number {
    return this.lagMs ?? 0;
  }

  /** Says that a client has read replicas. Returns whether that has turned the default on. */
  expectReplicas(): boolean {
    const isUnset = this.lagMs === undefined;
    this.lagMs ??= DEFAULT_LAG_MS;
    return isUnset;
  }

  /** Takes in this instance's own changes, before they are sent. */
  made(changes: readonly Change[]): void {
    if (!this.lagMs) return;
    this.heard(changes);
    this.shared?.noteLag(lagNamesOf(changes), this.lagMs);
  }

  heard(changes: readonly Change[]): void {
    if (!this.lagMs) return;
    const end = this.clock.now() + this.lagMs;
    for (const name of lagNamesOf(changes)) this.ends.set(name, end);
  }

  /** When each result of a load that began at `startedAt` must be dropped; `Infinity` if it need not be. */
  async deadlines(results: readonly (readonly [string, Dependencies])[], startedAt: number): Promise<number[]> {
    const namesByResult = results.map(([key, dependencies]) => namesThatReach(key, dependencies));
    const names = [...new Set(namesByResult.flat())];
    const askedAt = this.clock.now();
    const replies = await this.shared?.lagLeft(names, this.ms);
    const repliedAt = this.clock.now();
    const leftMs = new Map(names.map((name, index) => [name, replies?.[index] ?? -Infinity]));
    return namesByResult.map((own) => {
      const here = latest(own, (name) => this.ends.get(name));
      const left = latest(own, (name) => leftMs.get(name)!);
      // In doubt it goes early. The next load is judged in the same way.
      return Math.min(startedAt < here ? here : Infinity, startedAt < repliedAt + left ? askedAt + left : Infinity);
    });
  }

  /** The same draft, gone by the deadline: also as a stale value. */
  shorten(draft: Draft, deadline: number, { staleIfErrorMs }: Policy): Draft {
    const leftMs = Math.max(0, Math.floor(deadline - draft.bornAt));
    if (leftMs >= draft.keepMs) return draft;
    return {
      ...draft,
      freshMs: Math.min(draft.freshMs, leftMs),
      lifeMs: Math.min(draft.lifeMs, leftMs),
      keepMs: leftMs,
      dropAt: deadline,
      // Another instance's L1 would not learn the deadline, and would keep it for errors.
      memory: draft.memory && !(staleIfErrorMs > 0 && isReachable(this.shared)),
    };
  }
}

/** The names under which changes are recorded. */
export function lagNamesOf(changes: readonly Change[]): string[] {
  const names = changes.map(({ kind, name }) => (kind === 'clear' ? ALL : `${kind === 'tag' ? 't' : 'k'}:${name}`));
  return [...names, ANY];
}

function namesThatReach(key: string, { tags, builtFrom }: Dependencies): string[] {
  if (builtFrom === EVERYTHING) return [ANY];
  return [ALL, `k:${key}`, ...builtFrom.map((source) => `k:${source}`), ...tags.map((tag) => `t:${tag}`)];
}

function latest(names: readonly string[], timeOf: (name: string) => number): number {
  return names.reduce((time, name) => Math.max(time, timeOf(name)), -Infinity);
}
