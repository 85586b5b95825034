import type { CacheKey } from '../../core/model/cache-key.js';
import { mergeProofs, type NamespaceVersion, type Proof } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Lease, Observation } from '../../core/tiers/shared-tier.js';
import { Chain, type Chained } from '../../support/collections.js';
import { WorkCounter } from '../../support/concurrency.js';
import { encodeLeaseEnded } from '../bus/messages.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Item } from '../connection/script.js';
import { needsGeneration } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import { encodeEntry, expiryOf, PLACEHOLDER_VERSION, stampOffsetOf } from './entry-format.js';
import { FINISH, FINISHED, RENEW, WRITE } from './lease-scripts.js';

/** What Redis granted, or may have. */
export interface Grant {
  readonly cacheKey: CacheKey;
  /** The entry's key in Redis. */
  readonly key: string;
  /** The lease's token, which becomes the entry's id. */
  readonly token: string;
  /** The key's generation record; `''` for a small `set` of a plain entry. */
  readonly generation: string;
  /** The id of the entry that was there. */
  readonly replaces: string;
}

/** How a lease ends: with a text to keep for so many milliseconds, with the entry removed, or with neither. */
type Ending = { readonly text: string; readonly ms: number } | 'remove' | 'give up' | 'release';

/** What its waiters are told. `always` is for one that Redis may have ended already, in a reply that came too late. */
type Waking = 'ended' | 'released' | 'always';

/** A lease that Redis granted. It can store only through that connection: another primary may have missed its removal. */
class HeldLease implements Lease, Chained<HeldLease> {
  previous: HeldLease | undefined;
  next: HeldLease | undefined;
  isLocked = true;
  isOrphan = false;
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
    const { connection, grant } = this;
    if (connection.trouble) return;
    if (await connection.enqueue(RENEW, { keys: this.leases.keysOf(grant).slice(1), fields: grant.token }))
      this.listener?.();
  }
}

/** Its keys are made only when it is sent, since a large batch ends all its leases in one tick. */
class FinishItem implements Item {
  constructor(
    private readonly leases: Leases,
    private readonly grant: Grant,
    readonly fields: string,
    readonly text: string | undefined,
  ) {}

  get keys(): string[] {
    return this.leases.keysOf(this.grant);
  }
}

/** Renews the leases that this instance holds, and ends them. */
export class Leases {
  private readonly held = new Chain<HeldLease>();
  /** Leases that Redis may hold though nobody will use them. Waiting them out would take seconds. */
  private orphans: { grant: Grant; wakes: Waking }[] = [];
  private readonly endings = new WorkCounter();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
  ) {}

  /** Whether it has leases to renew. */
  get isBusy(): boolean {
    return this.held.size > 0;
  }

  /** Gives back a lease that was never held. */
  release(connection: Connection, grant: Grant): void {
    void this.send(connection, grant, 'release');
  }

  /** Has a lease given back once its shard is ready. */
  orphan(grant: Grant, wakes: Waking = 'released'): void {
    this.orphans.push({ grant, wakes });
  }

  /** Keeps a granted lease alive until it is ended, which must happen exactly once. */
  hold(connection: Connection, grant: Grant, version: NamespaceVersion): Lease {
    const lease = new HeldLease(this, connection, grant, version);
    this.held.push(lease);
    return lease;
  }

  /**
   * Sends the stores of `set`s now, behind the change that grants their leases. A write with no observation gets
   * the namespace's version from Redis. Resolves to whether each was stored; to `undefined` where no reply came.
   */
  async write(
    connection: Connection,
    writes: readonly { grant: Grant; draft: Draft; observation: Observation | undefined }[],
    deadline: number,
  ): Promise<(boolean | undefined)[]> {
    const items = writes.map(({ grant, draft, observation }) => {
      const text = this.encode(draft, grant, observation?.version ?? PLACEHOLDER_VERSION, observation?.builtFrom);
      const stampAt = observation ? '' : draft.tags.length > 0 ? stampOffsetOf(text) : 0;
      const fields = `${grant.token} ${grant.generation} ${expiryOf(draft.keepMs)} ${stampAt} ${deadline}`;
      return { keys: this.keysOf(grant), fields, text };
    });
    const replies = await connection.runBatch(WRITE, items, [this.namespace.keys.head]);
    return writes.map(({ grant }, index) => this.finished(grant, replies[index], 'ended'));
  }

  /** Resolves when Redis has taken the leases that were ended, and their waiters have been told. */
  drain(): Promise<void> {
    return this.endings.drain();
  }

  /** Renews the oldest leases, whose loads are running or next in line. One that lapses can still store. */
  renew(most: number): void {
    for (let lease = this.held.first; lease && most-- > 0; lease = lease.next) void lease.renew();
  }

  /** Gives back the orphans whose shards are ready. */
  releaseOrphans(): void {
    this.orphans = this.orphans.filter(({ grant, wakes }) => {
      const connection = this.router.shardOf(grant.key)?.ready;
      if (connection) void this.send(connection, grant, 'release', false, wakes);
      return !connection;
    });
  }

  /** Notes the leases whose connections have ended, while their loads run on. */
  findOrphans(): void {
    this.held.forEach((lease) => {
      if (lease.connection.ended && !lease.isOrphan) this.orphan(lease.grant);
      lease.isOrphan = lease.connection.ended;
    });
  }

  keysOf({ cacheKey, key }: Pick<Grant, 'cacheKey' | 'key'>): string[] {
    return this.namespace.keys.entryKeys(cacheKey, key);
  }

  encode(
    draft: Draft,
    { key, token, generation }: Grant,
    version: NamespaceVersion,
    builtFrom: Proof['generations'] | undefined,
  ): string {
    if (draft.tags.length > 0) this.namespace.noteTaggedLife(draft.keepMs);
    const seal = { entryId: token, version, generation: needsGeneration(key) ? generation : '', builtFrom };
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

  private send(connection: Connection, grant: Grant, ending: Ending, late = false, wakes?: Waking): Promise<boolean> {
    const { text, ms } = typeof ending === 'object' ? ending : { text: undefined, ms: ending === 'remove' ? 0 : '' };
    // Joined, since a template would stay a tree of its pieces until it is sent, at several times the size.
    const fields = [grant.token, grant.generation, grant.replaces, ms, late ? 'l' : ''].join(' ');
    wakes ??= ending === 'release' ? 'released' : 'ended';
    this.endings.begin();
    return connection.enqueue(FINISH, new FinishItem(this, grant, fields, text)).then((reply) => {
      const stood = this.finished(grant, reply, wakes);
      this.endings.end();
      // Without an answer nothing is known against the value, as in any outage.
      return stood ?? true;
    });
  }

  /** Takes in the reply to a lease's end, and says whether its fence stood. */
  private finished(grant: Grant, reply: unknown, wakes: Waking): boolean | undefined {
    if (typeof reply !== 'number') return void this.orphan(grant, 'always');
    if (reply & FINISHED.awaited || wakes === 'always') void this.wakeWaiters(grant.cacheKey, wakes !== 'ended');
    return (reply & FINISHED.stood) !== 0;
  }

  private async wakeWaiters(cacheKey: CacheKey, released: boolean): Promise<void> {
    const args = [this.namespace.channel, encodeLeaseEnded(cacheKey, released)];
    this.endings.begin();
    await this.router.useHead((connection) => connection.send('publish', args));
    this.endings.end();
  }
}
