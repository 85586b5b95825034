import type { BloomStore } from '../../bloom/bloom-store.js';
import type { RateLimit } from '../../protection/token-bucket.js';
import type { Tick } from '../../support/batcher.js';
import type { CacheKey } from '../model/cache-key.js';
import type { Change } from '../model/change.js';
import type { Code, NamespaceVersion, Proof } from '../model/dependencies.js';
import type { Draft, EntryMetadata } from '../model/entry.js';
import type { VariantInfo } from '../model/variant-info.js';

/** A request for an entry's lease, which is granted only if the entry is missing or is the one to be replaced. */
export interface Claim {
  /** The id of what the caller knows to be there, and has no use for. */
  readonly replaces: string | undefined;
  /** The caller will wait no longer, so it is granted beside another instance's lease. */
  readonly force: boolean;
}

/** What to ask the shared tier about one entry, in one round trip. */
export interface Query {
  readonly cacheKey: CacheKey;
  readonly claim: Claim | undefined;
  /** Above 0: another entry is being built from this one, so its key needs a generation record for this long. */
  readonly pinMs: number;
  /** The entry probably has tags. */
  readonly tagged: boolean;
  /** Asked when the query is sent: whether it must see an invalidation that has not been heard here yet. */
  readonly asker: { readonly isStrict: boolean };
}

/** A valid entry from the shared tier, its value still encoded. */
export interface StoredEntry extends EntryMetadata {
  readonly text: string;
  readonly ageMs: number;
  /** How long ago `expire` was called on it, if it was. */
  readonly expiredMsAgo: number | undefined;
  readonly builtFrom: readonly string[];
  /** The generation of each key in `builtFrom`. */
  readonly generations: readonly string[];
}

/** The shared tier's reply to a {@link Query}. */
export class Reply {
  constructor(
    readonly version: NamespaceVersion,
    /** The id of what is there, valid or not; `''` for nothing readable. */
    readonly entryId: string,
    readonly stored: StoredEntry | undefined,
    /** The key's generation record, where it was pinned. */
    readonly generation: string | undefined,
    /**
     * The lease, if it was granted. A number says to ask again, at the latest after that many milliseconds: another
     * holds the lease, or (0) it was not asked for the entry that is there. `undefined`: Redis could grant none, so load without.
     */
    readonly lease: Lease | number | undefined,
    /** The `performance.now()` that the entry's age is counted up to. A large read ends a good while later. */
    readonly at: number,
  ) {}
}

/** The right to fill one entry: a distributed lock that is renewed until it ends, in one of four ways. */
export interface Lease {
  /** The id that the stored entry will have. */
  readonly entryId: string;
  /** Has `listener` called, with some delay, while another instance waits for it. */
  onAwaited(listener: () => void): void;
  /** Resolves to `false` if the key was written since the claim. An entry built from others needs their `proof`. */
  store(draft: Draft, proof?: Proof): Promise<boolean>;
  /** Removes the old entry; resolves like `store`. */
  remove(): Promise<boolean>;
  /** Ends it after a load that failed. Those who wait for it each load for themselves. */
  giveUp(): void;
  /** Ends it with no load done. One of those who wait for it takes it over. */
  release(): void;
  /** Releases it, but keeps its fence: it need not be ended, and may still store if nobody has filled the entry. */
  unlock(): void;
}

/** How a key stood before a write, to tell afterwards whether another write overlapped. */
export interface Observation {
  readonly version: NamespaceVersion;
  readonly generation: string;
  /** The same for each key that the written value was built from. */
  readonly builtFrom?: Proof['generations'];
}

/** How a write to the shared tier went. */
export interface Written {
  /** `false` if it had to be queued, as a delete. */
  readonly propagated: boolean;
  /** The id of the stored entry; `undefined` if the write was only a delete. */
  readonly entryId: string | undefined;
}

/** What the shared tier tells the cache. */
export interface SharedTierListener {
  /** Another instance made these changes. */
  changed(changes: readonly Change[]): void;
  /** Changes may have gone unheard. */
  missed(): void;
  /** The same, and there is no telling when Redis can be read again. */
  distrust(): void;
  /** A lease that somebody waited for has ended, with its load or else `released` before that. */
  leaseEnded(key: string, variant: string, released: boolean): void;
  connection(state: 'up' | 'away'): void;
}

/** The tier that instances share: Redis. No method rejects; `undefined` means that the tier could not help. */
export interface SharedTier {
  readonly state: 'starting' | 'up' | 'away';
  /** How many of its shards are away while it is up. */
  readonly shardsAway: number;
  /** How many entries reads have dropped because it has forgotten which tags were invalidated since. */
  readonly tagOverflows: number;
  readonly trust: Trust;
  /** It gives no entry that other code has made. */
  readonly code: KnownCode;
  /** How many changes wait for it to return. */
  readonly outboxSize: number;
  /** Whether some of this instance's changes are on their way to it. */
  readonly isPublishing: boolean;
  /** How many instances it last knew of. */
  readonly instances: number;
  /** After this many hits in a row, the claims beside a name's reads cost more than the round trip that they save. */
  readonly claimStreak: number;
  /** What is sent within one of its ticks shares one write to the socket. */
  readonly tick: Tick;

  listen(listener: SharedTierListener): void;
  start(): Promise<void>;
  close(): Promise<void>;

  /** Resolves when `trust` holds again, or Redis is known to be away. */
  confirm(): Promise<void>;
  read(queries: readonly Query[]): Promise<readonly (Reply | undefined)[] | undefined>;
  /** The key of each live entry that begins with `prefix`, as far as the tier can be read. */
  keys(prefix: string): AsyncIterable<string>;
  /** The same for the live variants of one key. */
  variantsOf(key: string): AsyncIterable<VariantInfo>;
  /** Keeps the generation records of these keys for at least `ms`. */
  retain(keys: Iterable<string>, ms: number): void;
  /** Applies and broadcasts changes; `false` if they had to be queued. */
  publish(changes: readonly Change[]): Promise<boolean>;
  /** What a later write is checked against. It stands for a minute, and `workMs` more. */
  observe(key: string, workMs?: number): Promise<Observation | undefined>;
  /** Publishes a delete of the key, and stores the draft unless the key was written since `observation`. */
  write(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined, isFill?: true): Promise<Written>;
  /** Resolves when this instance has heard every change that was made before the call. */
  sync(): Promise<void>;

  /** Records that a replica may lack a change to these names for `lagMs`. */
  noteLag(names: readonly string[], lagMs: number): void;
  /** How much of `lagMs` is left since each name's last change; below 0 once it has passed. */
  lagLeft(names: readonly string[], lagMs: number): Promise<readonly (number | undefined)[] | undefined>;

  /** Takes a token and resolves to 0, or to the milliseconds until there is one. */
  takeToken(name: string, limit: RateLimit): Promise<number | undefined>;
  bloomStore(name: string): BloomStore;
}

/** `false` without Redis, and while it is away. */
export function isReachable(shared: SharedTier | undefined): shared is SharedTier {
  return shared !== undefined && shared.state !== 'away';
}

/** Until when this instance can be sure that it hears every invalidation, or would notice that it does not. */
export class Trust {
  /** On the cache's clock. The shared tier moves it; without one it never ends. */
  until = Infinity;
  /** Redis is known to be away, so there is nothing to wait for. `until` has then passed. */
  isAway = false;
  /** Set by every read, and reset by the shared tier, which stops asking Redis when nobody reads. */
  isUsed = false;

  holds(now: number): boolean {
    this.isUsed = true;
    return now < this.until;
  }
}

/** The digests of this instance's cached methods. An entry that names any other was made by another release. */
export class KnownCode {
  /** The entries of one method share one list, so that it costs them no memory. */
  private readonly lists = new Map<string, Code>();
  private hasStarted = false;

  /** Whether the app has started with no cached method. It then has no code of its own to hold an entry against. */
  get isEmpty(): boolean {
    return this.hasStarted && this.lists.size === 0;
  }

  /** Notes a method's digest, and returns the list for its entries. */
  add(digest: string): Code {
    if (!this.lists.has(digest)) this.lists.set(digest, [digest]);
    return this.lists.get(digest)!;
  }

  /** Says that the methods of every module have been added, except those that are loaded lazily. */
  start(): void {
    this.hasStarted = true;
  }

  /** Whether this instance may use an entry that was made by this code. */
  accepts(code: Code | undefined): boolean {
    return code === undefined || this.isEmpty || code.every((digest) => this.lists.has(digest));
  }

  /** An equal list, which is shared if it is that of one method. */
  intern(code: Code): Code {
    return (code.length === 1 && this.lists.get(code[0]!)) || code;
  }
}
