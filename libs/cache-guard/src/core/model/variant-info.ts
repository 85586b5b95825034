import { digest } from '../../values/digest.js';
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

const READABLE = /^[\w.-]{0,100}$/;

/** The most variants that `inspect` lists. */
export const MOST_VARIANTS = 100;

/** What a variant is made of. `scope` is a hash of what sets the caller apart. */
export interface VariantParts {
  version?: string;
  partition?: string;
  scope?: string;
}

/** What a variant is called in Redis and by `inspect`: itself, or a hash if it is long or has unusual characters. */
export function variantName(variant: string): string {
  return READABLE.test(variant) ? variant : `#${digest(variant)}`;
}

/** Takes apart what `CacheKeys` has joined. A name that is a hash has no parts. */
export function variantParts(name: string): VariantParts {
  const [version, own] = takeField('v', name);
  const [partition, rest] = takeField('p', own);
  const scope = partition === undefined ? /^s(.+)/.exec(rest)?.[1] : rest || undefined;
  return { version, partition, scope };
}

/** A field is its letter, its length, a dot and its text. */
function takeField(letter: string, text: string): [field: string | undefined, rest: string] {
  const start = new RegExp(`^${letter}(\\d+)\\.`).exec(text);
  if (!start) return [undefined, text];
  const end = start[0].length + Number(start[1]);
  return [text.slice(start[0].length, end), text.slice(end)];
}
