import { withInputs } from '../../inputs/inputs.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { HeldError, type Snapshot } from '../../values/snapshot.js';
import { EVERYTHING, INDEPENDENT, NONE, type Proof } from '../model/dependencies.js';
import { isMissing, type Draft } from '../model/entry.js';
import type { ParentLoad } from '../model/parent-load.js';
import { dependenciesWith, isPathTag, tagsOf, type Subject } from '../model/tags.js';
import { baseLifeMs, jittered, type Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import type { SharedTier } from '../tiers/shared-tier.js';
import { admitsInputs } from './input-report.js';

const MOST_TAGS = 1000;

/**
 * Applies a policy to a result: whether it is stored, for how long and under which tags. It returns a reason in place
 * of a draft if the result cannot even be copied for other callers. It throws as `onUncacheable` says, unless the
 * result is a `thrown` 404, which the caller is to get in any case.
 *
 * `source` is the load or put that made the value. If that `isShared`, it is encoded even if it is too large to store.
 */
export function draftOf(
  state: CacheState,
  subject: Subject,
  value: unknown,
  thrown: boolean,
  source: ParentLoad | undefined,
  isShared = false,
): Draft | UnstorableReason {
  const { policy } = subject;
  const recorded = source?.context.recorded;
  if (source?.context.isPrivate) return 'private';
  if (recorded?.uncomparable && !admitsInputs(state, policy.group, recorded, thrown)) return 'context';
  const snapshot = capture(state, policy, value, thrown, isShared);
  if (typeof snapshot === 'string') return snapshot;
  const [bornAt, madeAt] = [state.clock.now(), performance.now()];

  // What the policy's functions say of the result.
  const [result, missing] = [thrown ? undefined : value, isMissing(value, thrown)];
  let [ownTags, baseMs, option] = [NONE, 0, 'tags'];
  let unstorable: UnstorableReason | undefined;
  try {
    ownTags = tagsOf(subject, result);
    option = 'unless';
    if (!thrown && policy.unless?.(value)) unstorable = 'unless';
    option = 'ttl';
    if (!unstorable && (baseMs = baseLifeMs(policy, result, missing)) <= 0) unstorable = 'ttl';
  } catch (error) {
    unstorable = refuse(state, policy, 'function', `its "${option}" function failed: ${messageOf(error)}`, !thrown);
  }
  unstorable ??= faultOf(state, policy, snapshot, ownTags, source?.collector?.unexcused);
  // Only now, since the result may hold a store of the context, which encoding it has read.
  if (recorded && !admitsInputs(state, policy.group, recorded, thrown)) return 'context';

  const inherited = source?.inherited ?? INDEPENDENT;
  if (inherited.builtFrom === EVERYTHING) warnOfDependencies(state.log, policy);
  const { tags, builtFrom, code, asOf } = dependenciesWith(subject, ownTags, inherited);
  const share = state.random();
  const lifeMs = unstorable ? 0 : jittered(baseMs, policy, share, missing);
  return {
    snapshot,
    text: snapshot.text,
    thrown,
    notes: withInputs(source?.context.notes, recorded?.inputs),
    tags,
    builtFrom,
    code,
    asOf,
    freshMs: Math.min(lifeMs, jittered(policy.logicalTtlMs, policy, share, missing)),
    lifeMs,
    keepMs: lifeMs > 0 ? lifeMs + policy.staleIfErrorMs : 0,
    loadMs: source?.loadMs ?? 0,
    memory: policy.memory,
    compress: policy.compress,
    bornAt,
    madeAt,
    localOnly: snapshot instanceof HeldError,
    unstorable,
  };
}

/** Keeps the records that a proof rests on for as long as the entries that are stored with it. */
export function retain(
  shared: SharedTier | undefined,
  proof: Promise<Proof | undefined> | undefined,
  ms: number,
): void {
  if (shared && ms > 0) void proof?.then((proven) => proven && shared.retain(proven.generations.keys(), ms));
}

function capture(
  state: CacheState,
  policy: Policy,
  value: unknown,
  thrown: boolean,
  isShared: boolean,
): Snapshot | UnstorableReason {
  let snapshot: Snapshot | undefined;
  try {
    snapshot = state.codec.capture(value, isShared ? Infinity : state.maxValueBytes);
  } catch (error) {
    const held = thrown ? HeldError.of(value, state.codec) : undefined;
    return held ?? refuse(state, policy, 'value', messageOf(error), !thrown);
  }
  return snapshot ?? tooLarge(state, policy);
}

/** `untracked` is why it is not known which rows the result was built from. */
function faultOf(
  state: CacheState,
  policy: Policy,
  { text }: Snapshot,
  tags: readonly string[],
  untracked: string | undefined,
): UnstorableReason | undefined {
  // Nothing would invalidate a result that tracking has not followed, unless it has tags of its own.
  if (untracked !== undefined && tags.every(isPathTag)) {
    const cure = 'Give it "tags" of its own, or set "track: false" to let it live by its ttl.';
    return refuse(state, policy, 'untracked', `it cannot be tracked, since ${untracked}. ${cure}`, false);
  }
  if (tags.length > MOST_TAGS) {
    return refuse(state, policy, 'tags', `it has ${tags.length} tags, and the limit is ${MOST_TAGS}. Use wider tags.`);
  }
  // A character takes at most three bytes, so most values need no counting.
  const fits = text.length * 3 <= state.maxValueBytes || Buffer.byteLength(text) <= state.maxValueBytes;
  return fits ? undefined : tooLarge(state, policy);
}

function tooLarge(state: CacheState, policy: Policy): UnstorableReason {
  const cure = 'Cache a smaller value, or raise maxValueBytes.';
  return refuse(state, policy, 'size', `the value as a whole is over ${state.maxValueBytes} bytes. ${cure}`);
}

function refuse(
  state: CacheState,
  { name }: Policy,
  reason: UnstorableReason,
  cause: string,
  mayThrow = true,
): UnstorableReason {
  state.uncacheable(`${reason} of ${name}`, `A result of "${name}" is not cached: ${cause}`, mayThrow);
  return reason;
}

function warnOfDependencies(log: Log, { name }: Policy): void {
  log.warnOnce(
    `dependencies of ${name}`,
    `A result of "${name}" depends on too many cached entries or tags to list, or on loads that are nested too deeply, ` +
      'so it is kept in memory only, until the next invalidation. Use smaller batches, or let its loader read the database.',
  );
}
