import type { Abort } from '../../protection/client-errors.js';
import type { Dependencies, Proof } from '../model/dependencies.js';
import type { Draft, Entry } from '../model/entry.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import type { Lookup } from '../tiers/lookups.js';

/** The Bloom filter says that the id does not exist. */
export interface Filtered {
  readonly kind: 'filtered';
  /** The invalidation log's position when the filter was asked. */
  readonly since: number;
}

/** The loader returned a value, or threw a client error, such as a 4xx. */
export interface Loaded {
  readonly kind: 'loaded';
  readonly value: unknown;
  readonly thrown: boolean;
  /** What it threw says that there is no such thing. */
  readonly notFound: boolean;
  /** The value in a form that can be copied, stored or not. */
  readonly entry: Entry | undefined;
  /** What the loader passed to `annotate`. */
  readonly notes: unknown;
  readonly dependencies: Dependencies;
  /** Set if the loader read other entries. */
  readonly proof: Promise<Proof | undefined> | undefined;
  /** Callers other than the one whose loader ran may have it. */
  readonly shareable: boolean;
  /** It went to the store, so that a later read may find it. */
  readonly stored: boolean;
  /** Why it did not, unless it was never meant to. */
  readonly unstorable: UnstorableReason | undefined;
  /** Of a `reload` or a `verify`: what its caller is to write, or to compare. */
  readonly draft: Draft | undefined;
  /** It was built from a stale value or a fallback. */
  readonly stale: boolean;
  /** The invalidation log's position when the loader began. Whoever had asked by then may have the value. */
  readonly since: number;
  /** No invalidation of it is known, so later callers may have it too. */
  readonly current: boolean;
}

/** The load failed, or was refused. */
export interface Failed {
  readonly kind: 'failed';
  readonly error: unknown;
  /** The caller whose loader ran may have ended it, which is no reason for the others to fail. */
  readonly abort: Abort | undefined;
  /** `false` if the loader said that its outcome is its own caller's alone. */
  readonly shareable: boolean;
}

/** How the attempt to get one entry ended. */
export type Outcome = Lookup | Filtered | Loaded | Failed;

/** The outcome that gives every caller an error. */
export function failed(error: unknown, abort?: Abort, shareable = true): Failed {
  return { kind: 'failed', error, abort, shareable };
}
