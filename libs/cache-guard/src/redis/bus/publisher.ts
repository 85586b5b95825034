import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheKey } from '../../core/model/cache-key.js';
import { isOfKey, type Change, type ChangeSet } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Observation, SharedTier, Written } from '../../core/tiers/shared-tier.js';
import type { Tick } from '../../support/batcher.js';
import { WorkCounter } from '../../support/concurrency.js';
import { chunks, sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Connector } from '../connection/connector.js';
import { isReplyError } from '../connection/errors.js';
import type { Router } from '../connection/router.js';
import type { Argument } from '../connection/script.js';
import { formatTime } from '../entries/entry-format.js';
import type { EntryValidator } from '../entries/entry-validator.js';
import { Grant, type Leases } from '../entries/leases.js';
import type { Sweeper } from '../entries/sweeper.js';
import { newToken } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import type { Journal } from './journal.js';
import { encodeChanges } from './messages.js';
import { QUEUES, type Outbox, type Queue } from './outbox.js';
import { CHANGE } from './scripts.js';

/** A backlog goes out in rounds of this many changes, so that reads get their turn in between. */
export const ROUND_SIZE = 5000;
const LONGEST_WINDOW_MS = 500;
/** A larger upload could miss its window and have to be repeated, or outlast its lease. */
const LARGE_CHARS = 256 * 1024;

/** How far a change has got. A `pending` one is on the bus, but its key's shard lacks it. */
type Delivery = 'applied' | 'pending' | 'unsent';

/** A `set`: a delete that also takes the entry's lease, under which the value is then stored. */
interface SetChange extends Change {
  readonly grant: Grant;
  readonly draft: Draft;
  readonly observation: Observation | undefined;
  /** The connection on which Redis granted the lease. */
  grantedBy: Connection | undefined;
  stored: boolean;
}

/** A call of `publish` that waits for its batch. Its changes end at `end`, where the next call's begin. */
interface Call {
  readonly end: number;
  readonly resolve: (isApplied: boolean) => void;
  readonly reject: (error: unknown) => void;
}

/** What the publisher uses of the supervisor, which owns it. */
interface Link extends Pick<SharedTier, 'state' | 'start'> {
  readonly router: Router;
  readonly validator: EntryValidator;
  readonly leases: Leases;
  readonly outbox: Outbox;
}

/**
 * Takes this instance's changes to Redis, one tick's together. The {@link CHANGE} script applies them and announces
 * them to the other instances. Those that may not have arrived go to the outbox.
 */
export class Publisher {
  /** The serial of this instance's last announcement that Redis acknowledged. */
  acknowledgedSerial = 0;
  private lastSerial = 0;
  private readonly tick: Tick;
  /** This tick's changes, and the calls that brought them. */
  private batch: { changes: Change[]; calls: Call[] } | undefined;
  private readonly underWay = new WorkCounter();
  private unanswered = 0;
  /** For how long Redis takes a value that was sent with its delete. */
  private readonly windowMs: number;
  private windowsEndAt = 0;
  /** One wait for all, so that they go on in the order in which they came. Timers of their own would not keep it. */
  private waiting: Promise<void> | undefined;

  constructor(
    private readonly link: Link,
    private readonly namespace: Namespace,
    { tick, timeouts }: Connector,
    private readonly journal: Journal,
    private readonly sweeper: Sweeper,
  ) {
    this.windowMs = Math.min(LONGEST_WINDOW_MS, timeouts.silenceMs / 2);
    this.tick = tick;
  }

  get isPublishing(): boolean {
    return this.unanswered > 0;
  }

  /** `false` if some of the changes had to be queued. */
  publish(changes: readonly Change[]): Promise<boolean> {
    if (this.link.state === 'away') return this.publishNow(changes);
    if (!this.batch) this.tick.schedule('writes', this.sendBatch);
    const batch = (this.batch ??= { changes: [], calls: [] });
    for (const change of changes) batch.changes.push(change);
    this.unanswered++;
    return new Promise((resolve, reject) => batch.calls.push({ end: batch.changes.length, resolve, reject }));
  }

  /** The same without waiting for the end of the tick. */
  async publishNow(changes: readonly Change[]): Promise<boolean> {
    return (await this.deliver(changes, 'unsent')).every(isApplied);
  }

  /** Publishes a delete of the key, and stores the draft unless the key was written since `observation`. */
  async set(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined, isFill?: true): Promise<Written> {
    const token = newToken();
    const generation = cacheKey.variant === '' && draft.text.length <= LARGE_CHARS ? '' : token;
    const grant = new Grant(cacheKey, this.namespace.keys.entry(cacheKey), token, generation, '');
    const name = cacheKey.key;
    const set: SetChange = {
      kind: 'delete',
      name,
      isFill,
      grant,
      draft,
      observation,
      grantedBy: undefined,
      stored: false,
    };
    const propagated = await this.publish([set]);
    await this.openWindows();
    return { propagated, entryId: set.stored ? token : undefined };
  }

  /** Sends what waits in the outbox, as far as it is due. Redis must be up. */
  flush(): void {
    for (const queue of QUEUES) for (const set of this.link.outbox.take(queue)) void this.deliverBacklog(set, queue);
  }

  /** Resolves when the changes that are being sent have arrived or been queued. */
  drain(): Promise<void> {
    return this.underWay.drain();
  }

  private readonly sendBatch = (): void => {
    const { changes, calls } = this.batch!;
    this.batch = undefined;
    const answer = (deliveries: Delivery[]): void => {
      this.unanswered -= calls.length;
      let start = 0;
      for (const { end, resolve } of calls) resolve(deliveries.slice(start, (start = end)).every(isApplied));
    };
    this.deliver(changes, 'unsent').then(answer, (error: unknown) => calls.forEach(({ reject }) => reject(error)));
  };

  private async deliverBacklog(backlog: ChangeSet, from: Queue): Promise<void> {
    this.underWay.begin();
    let round: Change[] = [];
    for (const change of backlog) {
      if (round.push(change) < ROUND_SIZE) continue;
      await this.deliver(round, from);
      round = [];
    }
    await this.deliver(round, from);
    this.link.outbox.release(backlog);
    this.underWay.end();
  }

  /** Sends the changes if Redis is up. What does not get through goes (back) to the queue `from`. */
  private async deliver(changes: readonly Change[], from: Queue): Promise<Delivery[]> {
    const { link } = this;
    this.underWay.begin();
    if (link.state === 'starting') await link.start();
    const deliveries =
      link.state === 'up'
        ? await sendInChunks(changes, (some) => this.send(some, from === 'unsent'))
        : changes.map((): Delivery => 'unsent');
    if (!deliveries.every(isApplied)) {
      const thatAre = (delivery: Delivery): Change[] => changes.filter((_, index) => deliveries[index] === delivery);
      link.outbox.add(from, thatAre('unsent'));
      link.outbox.add('pending', thatAre('pending'));
    }
    this.underWay.end();
    return deliveries;
  }

  /** Sends one command's worth. `isNew` says that the bus has not had them. */
  private send(given: readonly Change[], isNew: boolean): Promise<Delivery[]> {
    // A value that is held up on an earlier connection must not land behind these.
    const windows = this.openWindows();
    if (windows) return windows.then(() => this.send(given, isNew));
    const hasSets = given.some(isSet);
    const changes = hasSets ? withoutOvertakenSets(given) : given;
    const sets = hasSets ? changes.filter(isSet) : [];
    return this.link.router.isSharded ? this.sendToShards(changes, sets, isNew) : this.sendToOne(changes, sets);
  }

  /** One round trip: the changes and their message in one script, and the values behind it. */
  private async sendToOne(changes: readonly Change[], sets: SetChange[]): Promise<Delivery[]> {
    const version = await this.link.router.useHead((connection) => {
      const changing = this.runScript(connection, changes.filter(isOfKey), changes);
      if (sets.length === 0) return changing;
      // Both have ended before a failure is reported, so that no `set` resolves while it could still land.
      return Promise.allSettled([changing, this.storeAhead(connection, sets)]).then(() => changing);
    });
    if (sets.length > 0) await this.storeUnderLeases(sets, version);
    return new Array<Delivery>(changes.length).fill(version ? 'applied' : 'unsent');
  }

  /** Two round trips: a key's entries must be gone before its message goes out, or its hearers could fetch them again. */
  private async sendToShards(changes: readonly Change[], sets: SetChange[], isNew: boolean): Promise<Delivery[]> {
    const { router, validator } = this.link;
    const announce = (announced: Change[], isPending = false): Promise<NamespaceVersion | undefined> =>
      router.useHead((connection) => this.runScript(connection, [], announced, isPending));
    const missed = new Set<Change>();
    const applyToKey = async (items: readonly Change[]): Promise<void> => {
      const apply = (connection: Connection): Promise<true> => this.runScript(connection, items, []).then(() => true);
      if (await router.use(this.namespace.keys.generation(items[0]!.name), apply)) return;
      for (const change of items) missed.add(change);
    };
    const ofHead = changes.filter(isOfHead);
    const [version] = await Promise.all([
      ofHead.length > 0 ? announce(ofHead) : sets.length > 0 ? validator.fetchVersion(false) : undefined,
      ...chunks(changes.filter(isOfKey), ({ name }) => name).map(applyToKey),
    ]);
    const applied = changes.filter((change) => !isOfHead(change) && !missed.has(change));
    const [areAppliedAnnounced, areMissedAnnounced] = await Promise.all([
      applied.length > 0 && announce(applied),
      missed.size > 0 && isNew && announce([...missed], true),
      this.storeUnderLeases(sets, version),
    ]);
    return changes.map((change) => {
      if (missed.has(change)) return areMissedAnnounced ? 'pending' : 'unsent';
      return (isOfHead(change) ? version : areAppliedAnnounced) ? 'applied' : 'unsent';
    });
  }

  /** Applies `ofKeys` and announces `announced`. If there is an announcement, it resolves to the version after it. */
  private runScript(
    connection: Connection,
    ofKeys: readonly Change[],
    announced: readonly Change[],
    isPending = false,
  ): Promise<NamespaceVersion | undefined> {
    const { namespace } = this;
    const call = this.callFor(ofKeys);
    const sender = namespace.instance;
    const serial = announced.length > 0 ? ++this.lastSerial : undefined;
    const json = serial ? encodeChanges(announced, { serial, isPending }) : '';
    const ofHead = announced.filter(isOfHead);
    const clears = ofHead.some(({ kind }) => kind === 'clear');
    if (serial) {
      const { head, tags, sweep, overflow } = namespace.keys;
      call.keys.push(head, tags, sweep, overflow);
      call.args.push(namespace.channel, `${sender} ${json}`, newToken(), clears ? 1 : 0, namespace.highestStamp);
      for (const { kind, name } of ofHead) if (kind === 'tag') call.args.push(name);
      if (ofHead.length > 0) namespace.forgetVersion();
    }

    const onReplies = (replies: unknown[]): NamespaceVersion | undefined => {
      let at = 0;
      for (const change of ofKeys) {
        at++;
        if (isSet(change) && replies[at++] === 1) change.grantedBy = connection;
      }
      if (!serial) return undefined;
      this.acknowledgedSerial = Math.max(this.acknowledgedSerial, serial);
      this.journal.add({ sender, serial, json, count: announced.length }, isPending);
      const version = namespace.readHead(replies[at]);
      if (clears) void this.sweeper.sweep();
      return version;
    };
    return (connection.run(CHANGE, call) as Promise<unknown[]>).then(onReplies, (error: unknown) => {
      // With no reply, Redis may have granted the leases.
      if (!isReplyError(error)) for (const { grant } of ofKeys.filter(isSet)) this.link.leases.orphan(grant);
      throw error;
    });
  }

  /** The script's steps for changes to keys: one for each, and a second for the lease of a `set`. */
  private callFor(ofKeys: readonly Change[]): { keys: string[]; args: Argument[] } {
    const keys: string[] = [];
    const args: Argument[] = [0];
    for (const change of ofKeys) {
      const set = isSet(change) ? change : undefined;
      keys.push(...this.namespace.keys.entryKeys({ key: change.name, variant: '' }));
      if (change.kind === 'expire') args.push('expire', formatTime(this.namespace.clock.now()), newToken());
      else if (set?.observation) args.push('check', set.observation.generation, '');
      else args.push('delete', '', '');
      if (!set) continue;
      keys.push(...this.link.leases.keysOf(set.grant));
      args.push('grant', set.grant.token, set.grant.generation === '' ? '' : 'g');
    }
    args[0] = keys.length / 3;
    return { keys, args };
  }

  /**
   * Sends the values now, behind their deletes and without waiting for the leases, unless they are large.
   *
   * Such a value could be held up in the network, and land after an invalidation that was made later. So Redis takes it
   * only within a short window, and if no reply comes, this instance waits that window out.
   */
  private async storeAhead(connection: Connection, sets: readonly SetChange[]): Promise<void> {
    if (sets.reduce((chars, { draft }) => chars + draft.text.length, 0) > LARGE_CHARS) return;
    const sentAt = performance.now();
    const deadline = Math.floor(this.namespace.clock.now() + this.windowMs);
    const stored = await this.link.leases.write(connection, sets, deadline);
    // The second window allows for an error in this instance's estimate of Redis's time.
    if (stored.includes(undefined)) this.windowsEndAt = Math.max(this.windowsEndAt, sentAt + 2 * this.windowMs);
    sets.forEach((set, index) => (set.stored = stored[index] ?? false));
  }

  /** Stores the other values under their leases, which any later invalidation removes. Without a version, releases them. */
  private async storeUnderLeases(sets: readonly SetChange[], version: NamespaceVersion | undefined): Promise<void> {
    const { leases } = this.link;
    const store = async (set: SetChange): Promise<void> => {
      if (!version) return leases.orphan(set.grant);
      const { version: own = version, builtFrom } = set.observation ?? {};
      const lease = leases.hold(set.grantedBy!, set.grant, own);
      set.stored = await lease.store(set.draft, builtFrom && { version: own, generations: builtFrom });
    };
    await Promise.all(sets.filter(({ grantedBy, stored }) => grantedBy && !stored).map(store));
  }

  /** Set while Redis could still take a value that got no reply; resolves when it no longer will. */
  private openWindows(): Promise<void> | undefined {
    if (performance.now() < this.windowsEndAt) this.waiting ??= this.waitForWindows();
    return this.waiting;
  }

  private async waitForWindows(): Promise<void> {
    do await sleep(Math.max(1, this.windowsEndAt - performance.now()));
    while (performance.now() < this.windowsEndAt);
    this.waiting = undefined;
  }
}

function isApplied(delivery: Delivery): boolean {
  return delivery === 'applied';
}

function isSet(change: Change): change is SetChange {
  return 'grant' in change;
}

/** Whether it changes the namespace's head, and so its version. */
function isOfHead({ kind }: Change): boolean {
  return kind === 'tag' || kind === 'clear';
}

/** A value is stored after all the changes that go with it, so a `set` that a later one invalidates becomes a delete. */
function withoutOvertakenSets(changes: readonly Change[]): Change[] {
  const laterTags = new Set<string>();
  let clearsLater = false;
  const kept = changes.toReversed().map((change) => {
    const { kind, name } = change;
    if (kind === 'tag') laterTags.add(name);
    clearsLater ||= kind === 'clear';
    const isOvertaken = isSet(change) && (clearsLater || change.draft.tags.some((tag) => laterTags.has(tag)));
    return isOvertaken ? { kind, name } : change;
  });
  return kept.reverse();
}
