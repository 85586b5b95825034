import type { Clock } from '../support/clock.js';

/** The provider of the module's options, once they have been checked. */
export const CACHE_GUARD_OPTIONS = Symbol('CACHE_GUARD_OPTIONS');

/** The provider of the `Clock` that lifetimes, deadlines and refreshes follow. */
export const CACHE_GUARD_CLOCK = Symbol('CACHE_GUARD_CLOCK');

/** The provider of the `() => number` that jitter is drawn from. */
export const CACHE_GUARD_RANDOM = Symbol('CACHE_GUARD_RANDOM');

/** The provider of the app's `Patches`. */
export const CACHE_GUARD_PATCHES = Symbol('CACHE_GUARD_PATCHES');

/** The token of a {@link Sandbox}, which only the testing module provides. */
export const CACHE_GUARD_SANDBOX = Symbol('CACHE_GUARD_SANDBOX');

/** Where one is provided, the cache uses its clock and random numbers, and no Redis. */
export interface Sandbox {
  clock: Clock;
  random: () => number;
}
