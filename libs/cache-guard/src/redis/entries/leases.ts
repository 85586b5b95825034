import type { CacheKey } from '../../core/model/cache-key.js';
import { mergeProofs, type NamespaceVersion, type Proof } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Claim, Lease, Reply } from '../../core/tiers/shared-tier.js';
import { Chain, type Chained } from '../../support/chain.js';
import { WorkCounter } from '../../support/work-counter.js';
import { encodeLeaseEnded } from '../bus/messages.js';
import { attempt } from '../connection/connection-manager.js';
import type { Connection } from '../connection/connection.js';
import type { Namespace } from '../namespace.js';
import { encodeEntry, expiryOf, PLACEHOLDER_VERSION, stampOffsetOf } from './entry-format.js';
import { CLAIM, FINISH, FINISHED, RENEW, WRITE } from './lease-scripts.js';

/** What Redis granted, or may have. */
export interface Grant {
  readonly cacheKey: CacheKey;
  /** The entry's key in Redis. */
  readonly key: string;
  /** The lease's token, which becomes the entry's id. */
  readonly token: string;
  /** The key's generation record; `''` for a `set` of a plain entry. */
  readonly generation: string;
  /** The id of the entry that was there. */
  readonly replaces: string;
}

/** One entry's part in a claim. */
export interface Claimed {
  readonly cacheKey: CacheKey;
  readonly key: string;
  readonly claim: Claim;
  /** Its place among the queries. */
  readonly index: number;
}

/** How a lease ends: with a text to keep for so many milliseconds, with the entry removed, or with neither. */
type Ending = { readonly text: string; readonly ms: number } | 'remove' | 'give up' | 'release';

/** A lease that Redis granted. It dies with its connection: another primary may have missed its removal. */
class HeldLease implements Lease, Chained<HeldLease> {
  previous: HeldLease | undefined;
  next: HeldLease | undefined;
  isLocked = true;
  private listener: (() => void) | undefined;

  constructor(
    private readonly leases: Leases,
    readonly connection: Connection,
    readonly grant: Grant,
    private readonly version: NamespaceVersion,
  ) {}

  get entryId(): string {
    return this.grant.token;
  }

  onAwaited(listener: () => void): void {
    this.listener = listener;
  }

  store(draft: Draft, inherited?: Proof): Promise<boolean> {
    const proof = inherited && mergeProofs([inherited, { version: this.version, generations: new Map() }]);
    if (inherited && !proof) return this.remove();
    const text = this.leases.encode(draft, this.grant, proof?.version ?? this.version, proof?.generations);
    return this.leases.finish(this, { text, ms: expiryOf(draft.keepMs) });
  }

  remove(): Promise<boolean> {
    return this.leases.finish(this, 'remove');
  }

  giveUp(): void {
    void this.leases.finish(this, 'give up');
  }

  release(): void {
    void this.leases.finish(this, 'release');
  }

  unlock(): void {
    this.leases.unlock(this);
  }

  async renew(): Promise<void> {
    if (await this.connection.enqueue(RENEW, { key: this.grant.key, fields: this.grant.token })) this.listener?.();
  }
}

/** Claims leases, renews those that this instance holds, and ends them. */
export class Leases {
  private readonly held = new Chain<HeldLease>();
  /** Leases that Redis may still hold for a connection that has ended. Waiting them out would take seconds. */
  private readonly orphans: Grant[] = [];
  private readonly endings = new WorkCounter();

  constructor(private readonly namespace: Namespace) {}

  /** Sends the claims now. The replies are those of {@link CLAIM}, one for each. */
  claim(connection: Connection, token: string, claims: readonly Claimed[]): Promise<(string | number)[]> {
    return connection.sendBySlot(claims, (some) => claimSome(connection, token, some));
  }

  /** What one reply of {@link CLAIM} gives its caller. */
  take(
    connection: Connection,
    token: string,
    { cacheKey, key }: Claimed,
    granted: string | number,
    { version, entryId }: Reply,
  ): Reply['lease'] {
    const generation = granted === 1 ? token : granted;
    if (typeof generation === 'number') return generation === -1 ? undefined : generation;
    return this.hold(connection, { cacheKey, key, token, generation, replaces: entryId }, version);
  }

  /** Gives back whatever the claims were granted, where their read could not be completed. */
  abandon(connection: Connection, token: string, claims: readonly Claimed[]): void {
    for (const { cacheKey, key } of claims) {
      void this.send(connection, { cacheKey, key, token, generation: token, replaces: '' }, 'release');
    }
  }

  /** Keeps a granted lease alive until it is ended, which must happen exactly once. */
  hold(connection: Connection, grant: Grant, version: NamespaceVersion): Lease {
    const lease = new HeldLease(this, connection, grant, version);
    this.held.push(lease);
    return lease;
  }

  /**
   * Sends the stores of `set`s now, behind the change that grants their leases. A write with no version gets the
   * namespace's from Redis. Resolves to whether each was stored.
   */
  async write(
    connection: Connection,
    writes: readonly { grant: Grant; draft: Draft; version: NamespaceVersion | undefined }[],
    deadline: number,
  ): Promise<boolean[]> {
    const items = writes.map(({ grant, draft, version }) => {
      const text = this.encode(draft, grant, version ?? PLACEHOLDER_VERSION, undefined);
      const stampAt = version ? '' : draft.tags.length > 0 ? stampOffsetOf(text) : 0;
      const fields = `${grant.token} ${grant.generation} ${expiryOf(draft.keepMs)} ${stampAt} ${deadline}`;
      return { key: grant.key, fields, text };
    });
    const replies = await connection.runBatch(WRITE, items, [this.namespace.keys.head]);
    return writes.map(({ grant }, index) => this.finished(connection, grant, replies[index], false));
  }

  /** Resolves when Redis has taken the leases that were ended, and their waiters have been told. */
  drain(): Promise<void> {
    return this.endings.drain();
  }

  /** Renews the oldest leases, whose loads are running or next in line. One that lapses can still store. */
  renew(most: number): void {
    for (let lease = this.held.first; lease && most-- > 0; lease = lease.next) void lease.renew();
  }

  /** Gives back, on a new connection, the leases that earlier ones left. */
  async releaseOrphans(connection: Connection): Promise<void> {
    const orphans = this.orphans.splice(0);
    this.held.forEach((lease) => lease.connection.ended && orphans.push(lease.grant));
    await Promise.all(orphans.map((grant) => this.send(connection, grant, 'release')));
  }

  encode(
    draft: Draft,
    { cacheKey, token, generation }: Grant,
    version: NamespaceVersion,
    builtFrom: Proof['generations'] | undefined,
  ): string {
    if (draft.tags.length > 0) this.namespace.noteTaggedLife(draft.keepMs);
    const seal = { entryId: token, version, generation: cacheKey.variant === '' ? '' : generation, builtFrom };
    return encodeEntry(draft, seal, this.namespace.clock.at(draft.madeAt));
  }

  finish(lease: HeldLease, ending: Ending): Promise<boolean> {
    if (lease.isLocked) this.held.remove(lease);
    return this.send(lease.connection, lease.grant, ending, !lease.isLocked);
  }

  unlock(lease: HeldLease): void {
    this.held.remove(lease);
    lease.isLocked = false;
    // With no generation named, the key's record stays.
    void this.send(lease.connection, { ...lease.grant, generation: '' }, 'release');
  }

  private send(connection: Connection, grant: Grant, ending: Ending, late = false): Promise<boolean> {
    const { text, ms } = typeof ending === 'object' ? ending : { text: undefined, ms: ending === 'remove' ? 0 : '' };
    // Joined, since a template would stay a tree of its pieces until it is sent, at several times the size.
    const item = {
      key: grant.key,
      fields: [grant.token, grant.generation, grant.replaces, ms, late ? 'l' : ''].join(' '),
      text,
    };
    const released = ending === 'release';
    this.endings.begin();
    return connection.enqueue(FINISH, item).then((reply) => {
      const stood = this.finished(connection, grant, reply, released);
      this.endings.end();
      return stood;
    });
  }

  private finished(connection: Connection, grant: Grant, reply: unknown, released: boolean): boolean {
    if (typeof reply !== 'number') {
      this.orphans.push(grant);
      // Without an answer nothing is known against the value, as in any outage.
      return true;
    }
    if (reply & FINISHED.awaited) void this.wakeWaiters(connection, encodeLeaseEnded(grant.cacheKey, released));
    return (reply & FINISHED.stood) !== 0;
  }

  private async wakeWaiters(connection: Connection, message: string): Promise<void> {
    const { channel } = this.namespace.keys;
    this.endings.begin();
    await attempt(connection, () => connection.watch(connection.client.publish(channel, message), channel));
    this.endings.end();
  }
}

async function claimSome(
  connection: Connection,
  token: string,
  claims: readonly Claimed[],
): Promise<(string | number)[]> {
  const args = [token];
  if (claims.some(({ claim }) => claim.replaces !== undefined || claim.force)) {
    args.push(claims.map(({ claim }) => `${claim.replaces ?? ''} ${claim.force ? 'f' : ''};`).join(''));
  }
  const reply = await connection.run(CLAIM, { keys: claims.map(({ key }) => key), args });
  return Array.isArray(reply) ? reply : claims.map(() => 0);
}
