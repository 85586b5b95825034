import type { CacheKey } from '../../core/model/cache-key.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import { Reply, type Query } from '../../core/tiers/shared-tier.js';
import type { Outbox } from '../bus/outbox.js';
import { chunks, sendInChunks, sendInSlices } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Item, ScriptCall } from '../connection/script.js';
import { needsGeneration, newToken, secondSlotOf } from '../keyspace.js';
import type { Namespace } from '../namespace.js';
import { decodeEntry, entryIdOf, inPartition, isKeptFromL1, type DecodedEntry } from './entry-format.js';
import type { EntryValidator } from './entry-validator.js';
import { GENERATION_MS, OBSERVE } from './lease-scripts.js';
import type { Claimant, Leases } from './leases.js';

/** One query on its way through a read. */
class Row implements Claimant {
  readonly cacheKey: CacheKey;
  /** Whether the entry is valid only with its key's generation record. */
  readonly isVariant: boolean;
  /** What Redis holds; `undefined` where it has not said, or its word does not count. */
  raw: string | null | undefined = undefined;
  record: string | null = null;
  stored: DecodedEntry | undefined = undefined;
  connection: Connection | undefined = undefined;
  answer: Claimant['answer'] = undefined;

  constructor(
    readonly query: Query,
    readonly key: string,
  ) {
    this.cacheKey = query.cacheKey;
    this.isVariant = needsGeneration(key);
  }

  get needsRecord(): boolean {
    return this.isVariant || this.query.pinMs > 0;
  }
}

/**
 * Reads entries and claims their leases, in one round trip.
 *
 * An entry that another release's code has made is passed over, and the read goes on to the entry's second slot. If
 * the two releases of a rolling deploy had to share one, each would keep replacing the other's entry.
 */
export class EntryReader {
  /** How many entries it has dropped only because the tag ledger no longer reaches back to them. */
  tagOverflows = 0;
  /** The callers who have been sent on to a second slot. */
  private readonly diverted = new WeakSet<Query['asker']>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly validator: EntryValidator,
    private readonly leases: Leases,
    private readonly outbox: Outbox,
  ) {}

  /** A query whose shard is away, or whose key has a change that Redis still lacks, gets no reply. */
  read(queries: readonly Query[]): Promise<(Reply | undefined)[]> {
    const { keys } = this.namespace;
    return sendInSlices(queries, (some) =>
      this.readRows(some.map((query) => new Row(query, keys.entry(query.cacheKey)))),
    );
  }

  private async readRows(rows: Row[], areFirstSlots = true): Promise<(Reply | undefined)[]> {
    const { namespace, router } = this;
    const { unsent } = this.outbox;
    const isCurrent = ({ cacheKey }: Row): boolean => !unsent.some((set) => set.touchesKey(cacheKey.key));
    const asked = unsent.length === 0 ? rows : rows.filter(isCurrent);
    const withTags = namespace.hasTaggedEntries || rows.some(({ query }) => query.tagged);

    // Fetch the entries and the head, which on one server come in the same command.
    let version: NamespaceVersion | undefined;
    if (router.isSharded) {
      version = await this.fetchFromShards(asked, withTags);
    } else {
      const values = await router.useHead((connection) => this.fetch(connection, asked, withTags));
      if (values) fillIn(asked, values);
      version = values && (namespace.readHead(values.at(-1)) ?? (await this.validator.restoreHead()));
    }

    // Drop those that the head, their tags or the keys that they were built from have made invalid.
    const at = performance.now();
    if (version) this.decode(asked, version, at);
    const checking = version && this.validator.dropInvalidated(asked, version, unsent, this);
    if (checking) for (const row of await checking) row.raw = undefined;

    const replies = rows.map((row) => this.replyOf(row, version, at));
    if (areFirstSlots && rows.some((row, index) => isTaken(row, replies[index])))
      await this.readSecondSlots(rows, replies);
    return replies;
  }

  /** The head is read only if it may have changed, or for a strict read, which cannot wait for the bus to say so. */
  private async fetchFromShards(rows: Row[], withTags: boolean): Promise<NamespaceVersion | undefined> {
    const known = rows.some(({ query }) => query.asker.isStrict) ? undefined : this.validator.knownVersion(withTags);
    const fetchOne = async (row: Row): Promise<void> => {
      const values = await this.router.use(row.key, (connection) => this.fetch(connection, [row], false));
      if (values) fillIn([row], values);
    };
    const [version] = await Promise.all([known ?? this.validator.fetchVersion(withTags), ...rows.map(fetchOne)]);
    const isStrictByWriter = known && rows.some(({ raw }) => raw && isKeptFromL1(raw));
    return isStrictByWriter ? this.validator.fetchVersion(withTags) : version;
  }

  /** Sends the rows' pins, reads and claims. Resolves to the values read; on one server, the head comes last. */
  private fetch(connection: Connection, rows: readonly Row[], withTags: boolean): Promise<(string | null)[]> {
    const { keys } = this.namespace;
    const wanted: string[] = [];
    const pins: Item[] = [];
    const claimants: Row[] = [];
    // Not the claims' token, or a claim could bring back a record that a delete removed just after the pin had made it.
    let pinToken: string | undefined;
    for (const row of rows) {
      const { claim, pinMs } = row.query;
      // After a redirect.
      this.abandon(row);
      row.connection = connection;
      wanted.push(row.key);
      if (row.needsRecord) wanted.push(keys.generation(row.cacheKey.key));
      if (pinMs > 0) {
        pinToken ??= newToken();
        pins.push({ keys: wanted.slice(-1), fields: `${pinToken} ${Math.ceil(pinMs) + GENERATION_MS}` });
      }
      if (claim) claimants.push(row);
    }
    if (!this.router.isSharded) wanted.push(keys.head);

    if (pins.length > 0) void connection.runBatch(OBSERVE, pins);
    // The values do not pass through Lua, which would cost Redis several times as much.
    const getting = sendInChunks(wanted, (some) => connection.read<(string | null)[]>('mget', some as string[]));
    const claim = claimants.length > 0 ? this.claim.bind(this, connection, claimants) : undefined;
    const beside = withTags ? this.validator.mirrorOf(connection).update(claim) : claim?.();
    if (!beside) return getting;
    // Even a read that fails must know its leases, to give them back.
    getting.catch(() => undefined);
    return beside.then(() => getting);
  }

  private claim(connection: Connection, claimants: readonly Row[], tagUpdate?: ScriptCall): Promise<unknown> {
    const [first, ...others] = chunks(claimants).map((items, index) =>
      this.leases.claim(connection, items, index === 0 ? tagUpdate : undefined),
    );
    return others.length === 0 ? first! : Promise.all(others).then(() => first);
  }

  private decode(rows: readonly Row[], { epoch }: NamespaceVersion, at: number): void {
    const now = this.namespace.clock.at(at);
    for (const row of rows) {
      if (!row.raw) continue;
      const { partition } = row.cacheKey;
      const stored = decodeEntry(row.raw, epoch, row.isVariant ? row.record : '', now);
      row.stored = stored && partition !== undefined ? inPartition(stored, partition, now) : stored;
    }
  }

  private replyOf(row: Row, version: NamespaceVersion | undefined, at: number): Reply | undefined {
    const { query, raw, stored, answer } = row;
    if (!version || raw === undefined) return void this.abandon(row);
    const entryId = entryIdOf(raw);
    let lease: Reply['lease'] = 0;
    if (typeof answer === 'object') {
      lease = this.leases.hold(row.connection!, entryId ? { ...answer, replaces: entryId } : answer, version, true);
    } else if (query.claim) {
      lease = answer;
    }
    const generation = (query.pinMs > 0 && row.record) || undefined;
    return new Reply(version, entryId, stored && this.usable(stored), generation, lease, at);
  }

  /** The entry, unless other code has made it. It is judged here once, so nothing above Redis need think of code. */
  private usable(stored: DecodedEntry): DecodedEntry | undefined {
    const known = this.namespace.code;
    if (!stored.code) return stored;
    if (!known.accepts(stored.code)) return undefined;
    // What could not be judged stays out of L1, where a method of a lazy module would find it.
    stored.code = known.intern(stored.code);
    stored.memory &&= !known.isEmpty;
    return stored;
  }

  /** Gives back what a claim was granted, where its read could not be completed. */
  private abandon(row: Row): void {
    if (typeof row.answer === 'object') this.leases.release(row.connection!, row.answer);
    row.answer = undefined;
  }

  /** Puts the reply of the second slot in place of each whose first slot is taken. */
  private async readSecondSlots(rows: readonly Row[], replies: (Reply | undefined)[]): Promise<void> {
    const taken = [...rows.keys()].filter((index) => isTaken(rows[index]!, replies[index]));
    const seconds = taken.map((index) => {
      const { query, key } = rows[index]!;
      // The caller has waited for the other release's load. Forced, every waiting instance would now load at once.
      const isNew = !this.diverted.has(query.asker);
      this.diverted.add(query.asker);
      const claim = query.claim && { ...query.claim, force: query.claim.force && !isNew };
      return new Row({ ...query, claim }, secondSlotOf(key));
    });
    const secondReplies = await this.readRows(seconds, false);
    taken.forEach((index, at) => {
      const [first, second, reply] = [rows[index]!, seconds[at]!, secondReplies[at]];
      // With both taken, the older entry is the one to replace: its release has most likely stopped.
      if (!isTaken(second, reply) || second.stored!.ageMs > first.stored!.ageMs) replies[index] = reply;
    });
  }
}

function fillIn(rows: readonly Row[], values: readonly (string | null)[]): void {
  let at = 0;
  for (const row of rows) {
    row.raw = values[at++] ?? null;
    if (row.needsRecord) row.record = values[at++] || null;
  }
}

/** Whether a slot holds a valid entry of another release, which the claim is not to replace. */
function isTaken({ stored }: Row, reply: Reply | undefined): boolean {
  return stored !== undefined && reply?.lease === 0 && !reply.stored;
}
