import type { CachePolicy } from '../core/policy/policy-options.js';

type MeetsMissing = 'unless' | 'fallback' | 'bloom';

/** The policy of each id in a batch. Some options are given, or may give, `undefined` for an id that is left out. */
export type PerIdPolicy<Value, Args extends readonly unknown[]> = Omit<CachePolicy<Value, Args>, MeetsMissing> &
  Pick<CachePolicy<Value | undefined, Args>, MeetsMissing>;
