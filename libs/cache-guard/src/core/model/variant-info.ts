import type { TrackingInfo } from '../telemetry/explanation.js';

/** One variant of a key, as `inspect` tells of it. */
export interface VariantInfo extends TrackingInfo {
  /** Its version, partition and scope, as they stand in its Redis key; `''` if it has none. */
  variant: string;
  /** A stale entry is served while it is refreshed. */
  state: 'fresh' | 'stale';
  ageMs: number;
  /** `Infinity` for `ttl: 'never'`. */
  expiresInMs: number;
  /** Its own, and those of the entries that it was built from. Those of tracked rows are left out. */
  tags: string[];
  /** Its size in Redis, or else an estimate of its value's size in memory. */
  bytes: number;
  /** Whether this instance's L1 holds it. */
  inMemory: boolean;
  inRedis: boolean;
}
