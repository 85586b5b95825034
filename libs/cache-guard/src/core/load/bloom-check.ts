import { isDeepStrictEqual } from 'node:util';
import type { BloomProbes } from '../../bloom/bloom-probes.js';
import type { BloomRegistry } from '../../bloom/bloom-registry.js';
import { isMissing } from '../model/entry.js';
import type { ReadRequest } from '../model/request.js';
import type { Fill, Outcome } from './fill.js';

/** What a Bloom filter says of one call's fills. */
export interface FilterAnswers {
  readonly ids: readonly unknown[];
  readonly mightExist: readonly boolean[];
  readonly probes: BloomProbes;
}

/** What becomes of the fills. */
interface Screening {
  /** Those that go on to load. */
  readonly passed: Fill[];
  /** Those among them that the filter does not know. */
  readonly probes: Fill[];
  readonly refused: Fill[];
  /** Set while probes are under way. Resolves to how many of the refused may probe too; `undefined` if no row was found. */
  readonly retry: Promise<number | undefined> | undefined;
}

/** Asks the policy's filter, if it has one. Throws for an unknown filter or a bad id, before any lease is claimed. */
export function askFilter(filters: BloomRegistry, fills: readonly Fill[]): Promise<FilterAnswers> | undefined {
  const { kind, request } = fills[0]!;
  const { bloom } = request.policy;
  if (!bloom || kind !== 'read') return undefined;
  const ids = fills.map(({ request: { args } }) => {
    const { id = args[0] } = bloom;
    return typeof id === 'function' ? id(...args) : id;
  });
  const asking = filters.mightContain(bloom.name, ids);
  return asking.then((mightExist) => ({ ids, mightExist, probes: filters.probesOf(bloom.name) }));
}

/** Keeps fills from loading ids that their filter does not know, but for a few probes. */
export function screen(fills: readonly Fill[], answers: FilterAnswers, extraProbes: number): Screening {
  const { ids, mightExist, probes: budget } = answers;
  const [passed, probes, refused, refusedIds]: [Fill[], Fill[], Fill[], unknown[]] = [[], [], [], []];
  fills.forEach((fill, index) => {
    if (fill.ended) return;
    if (mightExist[index]) return void passed.push(fill);
    const id = ids[index];
    // A probe's loader may read its id through another cached method, which must not wait for that probe.
    const isInsideProbe = fill.request.parent !== undefined && budget.isProbing(id);
    if (!isInsideProbe && extraProbes-- <= 0 && !budget.take(id)) {
      refusedIds.push(id);
      return void refused.push(fill);
    }
    passed.push(fill);
    probes.push(fill);
    if (!isInsideProbe)
      void budget.follow(
        id,
        fill.outcome.then(hasRow, () => false),
      );
  });
  const retry = refused.length === 0 ? undefined : budget.wait(refused.length);
  if (retry) void retry.then((granted) => granted === undefined && budget.refused(refusedIds));
  else if (refused.length > 0) budget.refused(refusedIds);
  return { passed, probes, refused, retry };
}

/** Whether a loader's value is no row: nothing at all, or what `absent` returns. */
export function saysAbsent({ policy, args }: ReadRequest, value: unknown): boolean {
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
  return outcome.kind === 'loaded' ? !outcome.thrown : outcome.entry?.thrown === false;
}
