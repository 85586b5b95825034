/** Why a call went to its loader without a look at the cache. */
export const BYPASS_REASONS = [
  'disabled',
  'transaction',
  'partition',
  'scope',
  'when',
  'key',
  'response',
  'context',
  'entities',
] as const;

/** Why a result was returned but not stored. */
export const UNSTORABLE_REASONS = [
  'value',
  'size',
  'tags',
  'function',
  'unless',
  'ttl',
  'private',
  'context',
  'untracked',
  'stale',
  'invalidated',
] as const;

/** One of {@link BYPASS_REASONS}. */
export type BypassReason = (typeof BYPASS_REASONS)[number];

/** One of {@link UNSTORABLE_REASONS}. */
export type UnstorableReason = (typeof UNSTORABLE_REASONS)[number];

/** A count of zero for each reason. */
export function noneOf<Reason extends string>(reasons: readonly Reason[]): Record<Reason, number> {
  return Object.fromEntries(reasons.map((reason) => [reason, 0])) as Record<Reason, number>;
}
