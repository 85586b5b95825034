import { isDeepStrictEqual } from 'node:util';
import type { BloomRegistry } from '../../bloom/bloom-registry.js';
import { isMissing } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { Fill } from './fill.js';
import type { LoadResult } from './load.js';
import type { Filtered, Outcome } from './outcome.js';

/** What a Bloom filter says of one call's fills. */
interface Answers {
  readonly ids: readonly unknown[];
  readonly mightExist: readonly boolean[];
}

/** Keeps fills from loading ids that their Bloom filter does not know, but for a few probes. */
export class BloomCheck {
  constructor(
    private readonly filters: BloomRegistry,
    /** Starts fills afresh that have waited for probes, which then found rows. */
    private readonly retry: (fills: readonly Fill[], extraProbes: number) => void,
  ) {}

  /** Asks the policy's filter, if it has one. Throws for an unknown filter or a bad id, before any lease is claimed. */
  ask(fills: readonly Fill[]): Promise<Answers> | undefined {
    const { kind, request } = fills[0]!;
    const { bloom } = request.policy;
    if (!bloom || kind !== 'read') return undefined;
    const ids = fills.map(({ request: { args } }) => {
      const { id = args[0] } = bloom;
      return typeof id === 'function' ? id(...args) : id;
    });
    return this.filters.mightContain(bloom.name, ids).then((mightExist) => ({ ids, mightExist }));
  }

  /** Returns the fills that may go on to load, and takes charge of the others. */
  screen(fills: readonly Fill[], { ids, mightExist }: Answers, since: number, extraProbes: number): readonly Fill[] {
    const probes = this.filters.probesOf(fills[0]!.request.policy.bloom!.name);
    const refusal: Filtered = { kind: 'filtered', since };
    const [passed, refused, refusedIds]: [Fill[], Fill[], unknown[]] = [[], [], []];
    fills.forEach((fill, index) => {
      if (fill.ended) return;
      if (!mightExist[index]) {
        // A probe's loader may read its id through another cached method, which must not wait for that probe.
        const isInsideProbe = fill.request.parent !== undefined && probes.isProbing(ids[index]);
        if (!isInsideProbe && extraProbes-- <= 0 && !probes.take(ids[index])) {
          refusedIds.push(ids[index]);
          return void refused.push(fill);
        }
        fill.refusal = refusal;
        const exists = fill.outcome.then(hasRow, () => false);
        if (!isInsideProbe) void probes.follow(ids[index], exists);
      }
      passed.push(fill);
    });
    if (refused.length === 0) return passed;

    // A scan of missing ids leaves nothing in Redis.
    for (const fill of refused) fill.takeLease()?.release();
    const refuse = (): void => {
      probes.refused(refusedIds);
      for (const fill of refused) fill.end(refusal);
    };
    const waiting = probes.wait(refused.length);
    if (waiting) void waiting.then((granted) => (granted === undefined ? refuse() : this.retry(refused, granted)));
    else refuse();
    return passed;
  }
}

/** Ends a probe that found nothing as if it had been refused. A stored 404 would hide the row once it is added. */
export function endIfAbsent(fill: Fill, kind: LoadResult['kind'], value: unknown): boolean {
  const { refusal, request, ended } = fill;
  if (!refusal || ended) return false;
  // What a batch's loader throws says nothing about any one id.
  const isAbsent = kind === 'value' ? saysAbsent(request, value) : kind === 'not-found' && !request.call.batchLoader;
  if (isAbsent) fill.end(refusal);
  return isAbsent;
}

/** Whether a loader's value is no row: nothing at all, or what `absent` returns. */
function saysAbsent({ policy, args }: ReadRequest, value: unknown): boolean {
  if (isMissing(value, false)) return true;
  try {
    const absent = policy.bloom!.absent?.(...args);
    if (absent instanceof Promise) absent.catch(() => undefined);
    return isDeepStrictEqual(value, absent);
  } catch {
    return false;
  }
}

/** A lookup ends a probe if another instance has loaded the row meanwhile. */
function hasRow(outcome: Outcome): boolean {
  return outcome.kind === 'loaded' ? !outcome.thrown : outcome.kind === 'lookup' && outcome.entry?.thrown === false;
}
