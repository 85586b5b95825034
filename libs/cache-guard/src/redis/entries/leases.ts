import { setImmediate as nextTurn } from 'node:timers/promises';
import type { CacheKey } from '../../core/model/cache-key.js';
import { mergeProofs, type NamespaceVersion, type Proof } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Lease, Observation, Query } from '../../core/tiers/shared-tier.js';
import { Chain, type Chained } from '../../support/collections.js';
import { WorkCounter } from '../../support/concurrency.js';
import { encodeLeaseEnded } from '../bus/messages.js';
import { sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import { isReplyError } from '../connection/errors.js';
import type { Router } from '../connection/router.js';
import type { ScriptCall } from '../connection/script.js';
import { needsGeneration, newToken } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import { encodeEntry, expiryOf, PLACEHOLDER_VERSION, stampOffsetOf } from './entry-format.js';
import { CLAIM, CLAIMED, FINISH, FINISHED, RENEW, RETAIN } from './lease-scripts.js';

/** What Redis granted, or may have. */
export class Grant {
  constructor(
    readonly cacheKey: CacheKey,
    /** The entry's key in Redis. */
    readonly key: string,
    /** The lease's token, which becomes the entry's id. */
    readonly token: string,
    /** The key's generation record; `''` for a small `set` of a plain entry. */
    readonly generation: string,
    /** The id of the entry that was there. */
    readonly replaces: string,
  ) {}
}

/** A read that claims its entry's lease. */
export interface Claimant {
  readonly cacheKey: CacheKey;
  readonly query: Query;
  /** The entry's key in Redis. */
  readonly key: string;
  /** What the claim got: as in a `Reply`, but that a granted lease is still to be held or released. */
  answer: Grant | number | undefined;
}

/** The end of a lease, on its way to Redis. */
class Ending {
  constructor(
    readonly grant: Grant,
    /**
     * The draft to store, or else what is done. A release that is `unconfirmed` wakes the waiters whatever Redis says,
     * since Redis may have ended the lease already, in a reply that came too late.
     */
    readonly action: Draft | 'remove' | 'give up' | 'release' | 'unconfirmed',
    /** What the draft is valid under. Without a version, Redis writes the namespace's into the entry. */
    readonly proof: Partial<Proof> | undefined,
    /** The lease was released before, and may be another load's by now. */
    readonly isLate: boolean,
  ) {}
}

/** For an entry with no `ttl`. Nothing would ever remove the records of keys that it is no longer built from. */
const LONGEST_RETENTION_MS = 30 * 24 * 3600 * 1000;

/** The store of a slower load never lingers: other instances may well be waiting for it. */
const SLOW_LOAD_MS = 20;

/** Claims leases, renews those that this instance holds, and ends them. */
export class Leases {
  readonly held = new Chain<HeldLease>();
  /** Leases that Redis may hold though nobody will use them. Waiting them out would take seconds. */
  private orphans: Ending[] = [];
  private readonly underWay = new WorkCounter();
  /** For how long each key's generation record is to be kept, as asked in this tick. */
  private readonly retained = new Map<string, number>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
  ) {}

  /** Whether it has leases to renew. */
  get isBusy(): boolean {
    return this.held.size > 0;
  }

  /**
   * Sends claims now, which share a slot where they must, and gives each claimant its answer. Resolves to the reply to
   * `tagUpdate`, which the same script runs. Never rejects.
   */
  async claim(connection: Connection, claimants: readonly Claimant[], tagUpdate?: ScriptCall): Promise<unknown> {
    const token = newToken();
    const grantOf = ({ cacheKey, key }: Claimant, generation = token): Grant => {
      return new Grant(cacheKey, key, token, generation, '');
    };
    const claims = claimants.map(({ query }) => query.claim!);
    const arePlain = claims.every(({ replaces, force }) => replaces === undefined && !force);
    const fields = arePlain
      ? ''
      : claims.map(({ replaces, force }) => `${replaces ?? ''} ${force ? 'f' : ''};`).join('');
    const keys = this.keysOfAll(claimants).concat(tagUpdate?.keys ?? []);
    try {
      const call = { keys, args: [token, fields, ...(tagUpdate?.args ?? [])] };
      const [answers, tagChanges] = (await connection.run(CLAIM, call)) as [(string | number)[], unknown];
      claimants.forEach((claimant, index) => {
        const answer = answers[index] ?? CLAIMED.otherEntry;
        if (typeof answer === 'string') claimant.answer = grantOf(claimant, answer);
        else if (answer === CLAIMED.granted) claimant.answer = grantOf(claimant);
        else claimant.answer = answer === CLAIMED.redisIsFull ? undefined : answer;
      });
      return tagChanges;
    } catch (error) {
      if (!isReplyError(error)) for (const claimant of claimants) this.orphan(grantOf(claimant));
      return undefined;
    }
  }

  /**
   * Keeps a granted lease alive until it is ended, which must happen exactly once. The store of a load `mayLinger`,
   * since its callers have their answer by then.
   */
  hold(connection: Connection, grant: Grant, version: NamespaceVersion, mayLinger = false): Lease {
    const lease = new HeldLease(this, connection, grant, version, mayLinger);
    this.held.push(lease);
    return lease;
  }

  /** Renews the oldest leases, whose loads are running or next in line. One that lapses can still store. */
  renew(most: number): void {
    for (let lease = this.held.first; lease && most-- > 0; lease = lease.next) void lease.renew();
  }

  /** Ends a lease along with the others of this tick, and resolves to whether its fence stood. */
  end(connection: Connection, ending: Ending, mayLinger = false): Promise<boolean> {
    // Without an answer nothing is known against the value, as in any outage.
    const send = async (endings: readonly Ending[]): Promise<boolean[]> =>
      (await this.finish(connection, endings)).map((stood) => stood ?? true);
    this.underWay.begin();
    return connection.gather(FINISH, send, ending, mayLinger);
  }

  /** Gives back a lease that is not being renewed. */
  release(connection: Connection, grant: Grant): void {
    void this.end(connection, releaseOf(grant));
  }

  /**
   * Sends the stores of `set`s now, behind the change that grants their leases. A write with no observation gets
   * the namespace's version from Redis. Resolves to whether each was stored; to `undefined` where no reply came.
   */
  write(
    connection: Connection,
    writes: readonly { grant: Grant; draft: Draft; observation: Observation | undefined }[],
    deadline: number,
  ): Promise<(boolean | undefined)[]> {
    const endings = writes.map(({ grant, draft, observation }): Ending => {
      this.underWay.begin();
      const proof = { version: observation?.version, generations: observation?.builtFrom };
      return new Ending(grant, draft, proof, false);
    });
    return this.finish(connection, endings, deadline);
  }

  /** Keeps the generation records of these keys for at least `ms`. Many entries may be built from the same keys. */
  retain(keys: Iterable<string>, ms: number): void {
    const { retained } = this;
    const keepMs = expiryOf(ms === Infinity ? LONGEST_RETENTION_MS : ms);
    const isFirst = retained.size === 0;
    for (const key of keys) retained.set(key, Math.max(keepMs, retained.get(key) ?? 0));
    if (isFirst && retained.size > 0) void this.sendRetained();
  }

  /** Resolves when Redis has taken all that was ended or retained, and the leases' waiters have been told. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  /** Has a lease given back once its shard is ready. */
  orphan(grant: Grant): void {
    this.orphans.push(releaseOf(grant));
  }

  /** Notes the leases whose connections have ended, while their loads run on. */
  findOrphans(): void {
    this.held.forEach((lease) => {
      if (lease.connection.ended && !lease.isOrphan) this.orphan(lease.grant);
      lease.isOrphan = lease.connection.ended;
    });
  }

  /** Gives back the orphans whose shards are ready. */
  releaseOrphans(): void {
    this.orphans = this.orphans.filter((ending) => {
      const connection = this.router.shardOf(ending.grant.key)?.ready;
      if (connection) void this.end(connection, ending);
      return !connection;
    });
  }

  keysOf({ cacheKey, key }: Pick<Grant, 'cacheKey' | 'key'>): string[] {
    return this.namespace.keys.entryKeys(cacheKey, key);
  }

  /** The keys of the entries, then those of their leases, and then those of their generation records. */
  private keysOfAll(entries: readonly Pick<Grant, 'cacheKey' | 'key'>[]): string[] {
    const keys = new Array<string>(3 * entries.length);
    entries.forEach((entry, index) => {
      const own = this.keysOf(entry);
      for (let kind = 0; kind < 3; kind++) keys[kind * entries.length + index] = own[kind]!;
    });
    return keys;
  }

  /** Sends the endings now. Resolves to whether the fence of each stood; to `undefined` where no reply came. */
  private finish(connection: Connection, all: readonly Ending[], deadline?: number): Promise<(boolean | undefined)[]> {
    const send = async (endings: readonly Ending[]): Promise<(boolean | undefined)[]> => {
      let replies: number[] | undefined;
      try {
        replies = (await connection.run(FINISH, this.finishCall(endings, deadline))) as number[];
      } catch {
        // No reply, or a draft that could not be encoded. Either way the leases are given back later.
      }
      return endings.map((ending, index) => this.finished(ending, replies && (replies[index] ?? 0)));
    };
    const groupOf = connection.isSharded ? ({ grant }: Ending): string => grant.cacheKey.key : undefined;
    return sendInChunks(all, send, groupOf, ({ action }) => (typeof action === 'object' ? action.text.length : 0));
  }

  private finishCall(endings: readonly Ending[], deadline: number | undefined): ScriptCall {
    const args = ['', deadline ?? ''];
    let [fields, previous] = ['', ''];
    for (const { grant, action, proof, isLate } of endings) {
      let [text, ms, stampAt] = ['', action === 'remove' ? '0' : '', ''];
      if (typeof action === 'object') {
        text = this.encode(action, grant, proof);
        ms = `${expiryOf(action.keepMs)}`;
        if (!proof?.version) stampAt = `${action.tags.length > 0 ? stampOffsetOf(text) : 0}`;
      }
      const others = ` ${grant.token} ${grant.generation} ${grant.replaces} ${isLate ? 'l' : ''} ${stampAt}`;
      fields += `${ms}${others === previous ? '' : others};`;
      previous = others;
      args.push(text);
    }
    args[0] = fields;
    const keys = this.keysOfAll(endings.map(({ grant }) => grant));
    if (deadline !== undefined) keys.push(this.namespace.keys.head);
    return { keys, args };
  }

  private encode(draft: Draft, { key, token, generation }: Grant, proof: Ending['proof']): string {
    if (draft.tags.length > 0) this.namespace.noteTaggedLife(draft.keepMs);
    const seal = {
      entryId: token,
      version: proof?.version ?? PLACEHOLDER_VERSION,
      generation: needsGeneration(key) ? generation : '',
      builtFrom: proof?.generations,
    };
    return encodeEntry(draft, seal, this.namespace.clock.at(draft.madeAt));
  }

  private finished({ grant, action }: Ending, flags: number | undefined): boolean | undefined {
    if (flags === undefined) this.orphans.push({ ...releaseOf(grant), action: 'unconfirmed' });
    else if (flags & FINISHED.awaited || action === 'unconfirmed') void this.wakeWaiters(grant.cacheKey, action);
    this.underWay.end();
    return flags === undefined ? undefined : (flags & FINISHED.stood) !== 0;
  }

  private async wakeWaiters(cacheKey: CacheKey, action: Ending['action']): Promise<void> {
    const message = encodeLeaseEnded(cacheKey, action === 'release' || action === 'unconfirmed');
    this.underWay.begin();
    await this.router.useHead((connection) => connection.send('publish', [this.namespace.channel, message]));
    this.underWay.end();
  }

  private async sendRetained(): Promise<void> {
    this.underWay.begin();
    await nextTurn();
    const sending = [...this.retained].flatMap(([key, ms]) => {
      const record = this.namespace.keys.generation(key);
      return this.router.shardOf(record)?.ready?.enqueue(RETAIN, { keys: [record], fields: `${ms}` }, true) ?? [];
    });
    this.retained.clear();
    await Promise.all(sending);
    this.underWay.end();
  }
}

/** A lease that Redis granted. It can store only through that connection: another primary may have missed its removal. */
class HeldLease implements Lease, Chained<HeldLease> {
  previous: HeldLease | undefined;
  next: HeldLease | undefined;
  isOrphan = false;
  private isLocked = true;
  private listener: (() => void) | undefined;

  constructor(
    private readonly leases: Leases,
    readonly connection: Connection,
    readonly grant: Grant,
    private readonly version: NamespaceVersion,
    private readonly mayLinger: boolean,
  ) {}

  get entryId(): string {
    return this.grant.token;
  }

  onAwaited(listener: () => void): void {
    this.listener = listener;
  }

  store(draft: Draft, inherited?: Proof): Promise<boolean> {
    const { version } = this;
    const proof = inherited ? mergeProofs([inherited, { version, generations: new Map() }]) : { version };
    return proof ? this.end(draft, proof) : this.remove();
  }

  remove(): Promise<boolean> {
    return this.end('remove');
  }

  giveUp(): void {
    void this.end('give up');
  }

  release(): void {
    void this.end('release');
  }

  unlock(): void {
    this.leases.held.remove(this);
    this.isLocked = false;
    // With no generation named, the key's record stays.
    this.leases.release(this.connection, { ...this.grant, generation: '' });
  }

  async renew(): Promise<void> {
    const { connection, grant } = this;
    if (connection.trouble) return;
    const item = { keys: this.leases.keysOf(grant).slice(1), fields: grant.token };
    if (await connection.enqueue(RENEW, item)) this.listener?.();
  }

  private end(action: Ending['action'], proof?: Ending['proof']): Promise<boolean> {
    const { leases, grant, isLocked } = this;
    if (isLocked) leases.held.remove(this);
    const mayLinger = this.mayLinger && typeof action === 'object' && action.loadMs < SLOW_LOAD_MS;
    return leases.end(this.connection, new Ending(grant, action, proof, !isLocked), mayLinger);
  }
}

function releaseOf(grant: Grant): Ending {
  return new Ending(grant, 'release', undefined, false);
}
