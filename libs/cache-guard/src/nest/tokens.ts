/** The provider of the `Clock` that lifetimes, deadlines and refreshes follow. */
export const CACHE_GUARD_CLOCK = Symbol('CACHE_GUARD_CLOCK');

/** The provider of the `() => number` that jitter is drawn from. */
export const CACHE_GUARD_RANDOM = Symbol('CACHE_GUARD_RANDOM');
