import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Query, Reply } from '../../core/tiers/shared-tier.js';
import type { Outbox } from '../bus/outbox.js';
import { sendInChunks, sendInSlices } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Item } from '../connection/script.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../tokens.js';
import type { Claimed, Claims } from './claims.js';
import { decodeEntry, entryIdOf, inPartition, type DecodedEntry } from './entry-format.js';
import type { EntryValidator } from './entry-validator.js';
import type { HeadReader } from './head-reader.js';
import { GENERATION_MS, OBSERVE } from './lease-scripts.js';

/** One query on its way through a read. */
class Row {
  /** What Redis holds; `undefined` where it has not said, or its word does not count. */
  raw: string | null | undefined = undefined;
  record: string | null = null;
  stored: DecodedEntry | undefined = undefined;
  decodedAt = 0;
  claimed: Claimed | undefined = undefined;

  constructor(
    readonly query: Query,
    readonly key: string,
  ) {}

  get needsRecord(): boolean {
    return this.query.cacheKey.variant !== '' || this.query.pinMs > 0;
  }
}

/** Reads entries and claims their leases, in one round trip. */
export class EntryReader {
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
    const { keys, hasTaggedEntries } = this.namespace;
    const { unsent } = this.outbox;
    const rows = queries.map((query) => new Row(query, keys.entry(query.cacheKey)));
    const asked =
      unsent.length === 0
        ? rows
        : rows.filter(({ query }) => !unsent.some((set) => set.touchesKey(query.cacheKey.key)));
    const withTags = hasTaggedEntries || queries.some(({ tagged }) => tagged);
    const version = await (this.router.isSharded ? this.fromShards(asked, withTags) : this.fromOne(asked, withTags));

    const checking = version && this.validator.dropInvalidated(asked, version, unsent);
    if (checking) for (const row of await checking) row.raw = undefined;
    return rows.map((row) => this.replyOf(row, version));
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
      const { variant, partition } = row.query.cacheKey;
      const stored = row.raw ? decodeEntry(row.raw, version.epoch, variant === '' ? '' : row.record, now) : undefined;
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
    return { version, entryId, stored, generation: (query.pinMs > 0 && record) || undefined, lease, at: decodedAt };
  }
}

/** The first's result, but not before the second has ended, also if the first fails. */
function afterBoth<T>(first: Promise<T>, second: Promise<unknown>): Promise<T> {
  const then = (): Promise<T> => first;
  first.catch(() => undefined);
  return second.then(then);
}
