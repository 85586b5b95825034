import type { BloomStore } from '../../bloom/bloom-store.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import type { CacheKey } from '../model/cache-key.js';
import type { Change } from '../model/change.js';
import type { Content, EntryMetadata } from '../model/entry.js';

/** The namespace as it stood before a load began. An entry stored on this version is void after any later invalidation. */
export interface NamespaceVersion {
  readonly epoch: string;
  readonly stamp: number;
}

/** A valid entry from the shared tier, its value still encoded. */
export interface StoredEntry extends EntryMetadata {
  readonly text: string;
  readonly ageMs: number;
  /** How long ago `expire` was called on it, if it was. */
  readonly expiredMsAgo: number | undefined;
}

/** What the shared tier holds at one address. */
export interface Reading {
  readonly version: NamespaceVersion;
  /** The id of what is there, valid or not; `''` for nothing readable. */
  readonly entryId: string;
  readonly stored: StoredEntry | undefined;
}

/** The right to fill one address. It is renewed until it ends, in one of three ways. */
export interface Lease {
  /** The id that the stored entry will have. */
  readonly entryId: string;
  /** Called, with some delay, while another instance waits for it. */
  onAwaited: (() => void) | undefined;
  /** Resolves to `false` if the lease was taken away, so that the value may be out of date. */
  store(content: Content): Promise<boolean>;
  /** Removes the old entry; resolves like `store`. */
  remove(): Promise<boolean>;
  release(): void;
}

/** How a key stood before a write, to tell afterwards whether another write overlapped. */
export interface Observation {
  readonly version: NamespaceVersion;
  readonly generation: string;
}

/** What the shared tier tells the cache. */
export interface SharedTierListener {
  /** Another instance made these changes. */
  changed(changes: readonly Change[]): void;
  /** Changes may have gone unheard. */
  missed(): void;
  /** A lease that somebody waited for has ended. */
  leaseEnded(key: string, variant: string): void;
  connection(state: 'up' | 'away'): void;
}

/** The tier that instances share: Redis. No method rejects; `undefined` means that the tier could not help. */
export interface SharedTier {
  readonly state: 'starting' | 'up' | 'away';
  /** How many changes wait for it to return. */
  readonly outboxSize: number;
  /** How many instances it last knew of. */
  readonly instances: number;

  listen(listener: SharedTierListener): void;
  start(): Promise<void>;
  close(): Promise<void>;

  read(addresses: readonly CacheKey[]): Promise<readonly Reading[] | undefined>;
  /**
   * Asks for the lease. A number says to read again, at the latest after that many milliseconds: somebody else holds
   * the lease, or (0) has filled the address since `reading`. With `share`, a held lease is granted as well.
   */
  claim(address: CacheKey, reading: Reading, share: boolean): Promise<Lease | number | undefined>;
  /** Applies and broadcasts changes; `false` if they had to be queued. */
  publish(changes: readonly Change[]): Promise<boolean>;
  observe(key: string): Promise<Observation | undefined>;
  /** Publishes a delete of the key, and grants the address's lease unless the key was written since `observation`. */
  replace(address: CacheKey, observation?: Observation): Promise<{ propagated: boolean; lease?: Lease }>;

  /** Takes a token and resolves to 0, or to the milliseconds until there is one. */
  takeToken(name: string, limit: RateLimit): Promise<number | undefined>;
  bloomStore(name: string): BloomStore;
}
