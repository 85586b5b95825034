import type { CacheKey } from '../../core/model/cache-key.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Query, Reply, Claim } from '../../core/tiers/shared-tier.js';
import type { Outbox } from '../bus/outbox.js';
import { sendInChunks, sendInSlices } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import { isReplyError } from '../connection/errors.js';
import type { Router } from '../connection/router.js';
import type { Item } from '../connection/script.js';
import { needsGeneration, secondSlotOf, newToken } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import { decodeEntry, entryIdOf, inPartition, type DecodedEntry } from './entry-format.js';
import type { EntryValidator, HeadReader } from './entry-validator.js';
import { GENERATION_MS, OBSERVE, CLAIM } from './lease-scripts.js';
import type { Grant, Leases } from './leases.js';

/** One query on its way through a read. */
class Row {
  /** What Redis holds; `undefined` where it has not said, or its word does not count. */
  raw: string | null | undefined = undefined;
  record: string | null = null;
  stored: DecodedEntry | undefined = undefined;
  decodedAt = 0;
  claimed: Claimed | undefined = undefined;
  reply: Reply | undefined = undefined;

  constructor(
    readonly query: Query,
    readonly key: string,
  ) {}

  /** Whether its slot holds a valid entry of another release, which its claim is not to replace. */
  get isTaken(): boolean {
    return this.stored !== undefined && this.reply?.lease === 0 && !this.reply.stored;
  }

  get needsRecord(): boolean {
    return needsGeneration(this.key) || this.query.pinMs > 0;
  }
}

/**
 * Reads entries and claims their leases, in one round trip.
 *
 * An entry that another release's code has made is passed over, and the read goes on to the entry's second slot. If
 * the two releases of a rolling deploy had to share one, each would keep replacing the other's entry.
 */
export class EntryReader {
  /** Those who have been sent on to a second slot. */
  private readonly diverted = new WeakSet<Query['asker']>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly head: HeadReader,
    private readonly validator: EntryValidator,
    private readonly claims: Claims,
    private readonly outbox: Outbox,
  ) {}

  /** A query whose shard is away, or whose key has a change that Redis still lacks, gets no reply. */
  read(queries: readonly Query[]): Promise<(Reply | undefined)[]> {
    return sendInSlices(queries, (some) => this.readAtOnce(some));
  }

  private async readAtOnce(queries: readonly Query[]): Promise<(Reply | undefined)[]> {
    const rows = queries.map((query) => new Row(query, this.namespace.keys.entry(query.cacheKey)));
    await this.readRows(rows);
    const taken = rows.filter((row) => row.isTaken);
    if (taken.length > 0) await this.readSecondSlots(taken);
    return rows.map(({ reply }) => reply);
  }

  private async readSecondSlots(firsts: readonly Row[]): Promise<void> {
    const seconds = firsts.map(({ query, key }) => {
      // Its patience was used up by the other release's load. Forced, every waiting instance would now load at once.
      const isNew = !this.diverted.has(query.asker);
      this.diverted.add(query.asker);
      const claim = query.claim && { ...query.claim, force: query.claim.force && !isNew };
      return new Row({ ...query, claim }, secondSlotOf(key));
    });
    await this.readRows(seconds);
    firsts.forEach((first, index) => {
      const second = seconds[index]!;
      // With both taken, the older entry is the one to replace: its release has most likely stopped.
      if (!second.isTaken || second.stored!.ageMs > first.stored!.ageMs) first.reply = second.reply;
    });
  }

  private async readRows(rows: Row[]): Promise<void> {
    const { unsent } = this.outbox;
    const asked =
      unsent.length === 0
        ? rows
        : rows.filter(({ query }) => !unsent.some((set) => set.touchesKey(query.cacheKey.key)));
    const withTags = this.namespace.hasTaggedEntries || rows.some(({ query }) => query.tagged);
    const version = await (this.router.isSharded ? this.fromShards(asked, withTags) : this.fromOne(asked, withTags));

    const checking = version && this.validator.dropInvalidated(asked, version, unsent);
    if (checking) for (const row of await checking) row.raw = undefined;
    for (const row of rows) row.reply = this.replyOf(row, version);
  }

  /** The head comes in the same command as the entries. */
  private async fromOne(rows: Row[], withTags: boolean): Promise<NamespaceVersion | undefined> {
    const values = await this.router.useHead((connection) => {
      const fetching = this.fetch(connection, rows, true);
      const mirroring = withTags && this.head.mirrorOf(connection).update();
      return mirroring ? Promise.all([fetching, mirroring]).then(([fetched]) => fetched) : fetching;
    });
    return this.decode(rows, values && (this.namespace.readHead(values[0]) ?? (await this.head.restore())));
  }

  /** The head is read only if it may have changed, or for a strict read, which cannot wait for the bus to say so. */
  private async fromShards(rows: Row[], withTags: boolean): Promise<NamespaceVersion | undefined> {
    const known = rows.some(({ query }) => query.asker.isStrict) ? undefined : this.head.known(withTags);
    const [version] = await Promise.all([
      known ?? this.head.fetch(withTags),
      ...rows.map((row) => this.router.use(row.key, (connection) => this.fetch(connection, [row], false))),
    ]);
    this.decode(rows, version);
    const isStrictByWriter = known && rows.some(({ stored }) => stored?.memory === false);
    return isStrictByWriter ? this.decode(rows, await this.head.fetch(withTags)) : version;
  }

  /** Fills the rows in, and resolves to what Redis gave, the head first if that was asked for. */
  private async fetch(connection: Connection, rows: readonly Row[], withHead: boolean): Promise<unknown[]> {
    const { keys } = this.namespace;
    const wanted = withHead ? [keys.head] : [];
    const pins: Item[] = [];
    const claims: Claimed[] = [];
    // Two tokens, or a claim could bring back a record that a delete removed just after the pin had made it.
    const token = newToken();
    let pinToken: string | undefined;
    for (const row of rows) {
      const { cacheKey, claim, pinMs } = row.query;
      wanted.push(row.key);
      if (row.needsRecord) wanted.push(keys.generation(cacheKey.key));
      if (pinMs > 0)
        pins.push({
          keys: wanted.slice(-1),
          fields: `${(pinToken ??= newToken())} ${Math.ceil(pinMs) + GENERATION_MS}`,
        });
      if (row.claimed) this.claims.abandon(row.claimed);
      if (claim) claims.push((row.claimed = { connection, cacheKey, key: row.key, token, claim, granted: undefined }));
    }
    if (pins.length > 0) void connection.runBatch(OBSERVE, pins);
    // The values do not pass through Lua, which would cost Redis several times as much.
    const getting = sendInChunks(wanted, (some) => connection.read<(string | null)[]>('mget', some as string[]));
    const values = await (claims.length > 0
      ? afterBoth(getting, this.claims.send(connection, token, claims))
      : getting);

    let at = withHead ? 1 : 0;
    for (const row of rows) {
      row.raw = values[at++] ?? null;
      if (row.needsRecord) row.record = values[at++] || null;
    }
    return values;
  }

  private decode(rows: readonly Row[], version: NamespaceVersion | undefined): NamespaceVersion | undefined {
    if (!version) return undefined;
    const at = performance.now();
    const now = this.namespace.clock.at(at);
    for (const row of rows) {
      row.decodedAt = at;
      const { partition } = row.query.cacheKey;
      const stored = row.raw
        ? decodeEntry(row.raw, version.epoch, needsGeneration(row.key) ? row.record : '', now)
        : undefined;
      row.stored = stored && partition !== undefined ? inPartition(stored, partition, now) : stored;
    }
    return version;
  }

  private replyOf(
    { query, raw, record, stored, decodedAt, claimed }: Row,
    version: NamespaceVersion | undefined,
  ): Reply | undefined {
    if (!version || raw === undefined) return claimed && void this.claims.abandon(claimed);
    const entryId = entryIdOf(raw);
    const lease = claimed ? this.claims.take(claimed, entryId, version) : 0;
    const generation = (query.pinMs > 0 && record) || undefined;
    return { version, entryId, stored: stored && this.usable(stored), generation, lease, at: decodedAt };
  }

  /** The entry, unless other code has made it. It is judged here once, so nothing above Redis need think of code. */
  private usable(stored: DecodedEntry): DecodedEntry | undefined {
    const known = this.namespace.code;
    if (!stored.code) return stored;
    if (!known.accepts(stored.code)) return undefined;
    // What could not be judged stays out of L1, where a method of a lazy module would find it.
    return { ...stored, code: known.intern(stored.code), memory: stored.memory && !known.isEmpty };
  }
}

/** The first's result, but not before the second has ended, also if the first fails. */
function afterBoth<T>(first: Promise<T>, second: Promise<unknown>): Promise<T> {
  const then = (): Promise<T> => first;
  first.catch(() => undefined);
  return second.then(then);
}

/** One entry's part in a claim. */
export interface Claimed {
  readonly connection: Connection;
  readonly cacheKey: CacheKey;
  readonly key: string;
  readonly token: string;
  readonly claim: Claim;
  /** Its reply from {@link CLAIM}, if one came. */
  granted: string | number | undefined;
}

/** Asks for leases beside a read, and hands those that are granted to {@link Leases}. */
export class Claims {
  constructor(private readonly leases: Leases) {}

  /** Sends the claims now, and notes each one's reply in it. They share a slot where they must. Never rejects. */
  send(connection: Connection, token: string, claims: readonly Claimed[]): Promise<unknown> {
    return sendInChunks(claims, (some) => this.sendSome(connection, token, some));
  }

  /** What a claim gives its caller, who found the entry `replaces` beside it. */
  take(claimed: Claimed, replaces: string, version: NamespaceVersion): Reply['lease'] {
    const { granted } = claimed;
    if (isGranted(granted)) return this.leases.hold(claimed.connection, grantOf(claimed, replaces), version);
    return granted === -1 ? undefined : (granted as number | undefined);
  }

  /** Gives back what a claim was granted, where its read could not be completed. */
  abandon(claimed: Claimed): void {
    if (isGranted(claimed.granted)) this.leases.release(claimed.connection, grantOf(claimed, ''));
  }

  private async sendSome(connection: Connection, token: string, claims: readonly Claimed[]): Promise<never[]> {
    const args = [token];
    if (claims.some(({ claim }) => claim.replaces !== undefined || claim.force)) {
      args.push(claims.map(({ claim }) => `${claim.replaces ?? ''} ${claim.force ? 'f' : ''};`).join(''));
    }
    const keys: string[] = [];
    const keysOfEach = claims.map((claimed) => this.leases.keysOf(claimed));
    for (let kind = 0; kind < 3; kind++) for (const own of keysOfEach) keys.push(own[kind]!);
    try {
      const reply = await connection.run(CLAIM, { keys, args });
      claims.forEach((claimed, at) => (claimed.granted = Array.isArray(reply) ? reply[at] : 0));
    } catch (error) {
      if (!isReplyError(error)) for (const claimed of claims) this.leases.orphan(grantOf(claimed, ''));
    }
    return [];
  }
}

function grantOf({ cacheKey, key, token, granted }: Claimed, replaces: string): Grant {
  return { cacheKey, key, token, generation: typeof granted === 'string' ? granted : token, replaces };
}

function isGranted(reply: Claimed['granted']): boolean {
  return reply === 1 || typeof reply === 'string';
}
