import type { CachePolicy } from '../core/policy/policy-options.js';

type SeesMissingIds = 'unless' | 'fallback' | 'bloom';

/** The policy of each id in a batch. `unless`, `fallback` and `bloom` also handle the `undefined` of a missing id. */
export type PerIdPolicy<Value, Args extends readonly unknown[]> = Omit<CachePolicy<Value, Args>, SeesMissingIds> &
  Pick<CachePolicy<Value | undefined, Args>, SeesMissingIds>;
