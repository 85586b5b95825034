import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Query, Reply } from '../../core/tiers/shared-tier.js';
import type { Heartbeat } from '../bus/heartbeat.js';
import type { Connection } from '../connection/connection.js';
import type { Item } from '../connection/script.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../tokens.js';
import { decodeEntry, entryIdOf, type DecodedEntry } from './entry-format.js';
import { GENERATION_MS, OBSERVE } from './lease-scripts.js';
import type { Claimed, Leases } from './leases.js';
import { TagMirror } from './tag-mirror.js';

/** A reply that is still being put together. */
interface OpenReply extends Reply {
  stored: DecodedEntry | undefined;
  lease: Reply['lease'];
}

/** Reads entries, claims their leases, and decides which are still valid. */
export class EntryReader {
  private readonly mirrors = new WeakMap<Connection, TagMirror>();

  constructor(
    private readonly namespace: Namespace,
    private readonly heartbeat: Heartbeat,
    private readonly leases: Leases,
  ) {}

  /** One round trip. An entry that was built from others, or is older than the tag mirror, takes one more. */
  async read(connection: Connection, queries: readonly Query[]): Promise<Reply[] | undefined> {
    const { keys, hasTaggedEntries } = this.namespace;
    // Two tokens, or a claim could bring back a record that a delete removed just after the pin had made it.
    const token = newToken();
    const pinToken = newToken();
    const wanted = [keys.head];
    const pins: Item[] = [];
    const claims: Claimed[] = [];
    queries.forEach(({ cacheKey, claim, pinMs }, index) => {
      const key = keys.entry(cacheKey);
      wanted.push(key);
      if (cacheKey.variant !== '' || pinMs > 0) wanted.push(keys.generation(cacheKey.key));
      if (pinMs > 0) pins.push({ key: wanted.at(-1)!, fields: `${pinToken} ${Math.ceil(pinMs) + GENERATION_MS}` });
      if (claim) claims.push({ cacheKey, key, claim, index });
    });

    const mirror = this.mirrorOf(connection);
    let replies: OpenReply[] | undefined;
    try {
      // The values do not pass through Lua, which would cost Redis several times as much.
      if (pins.length > 0) void connection.runBatch(OBSERVE, pins);
      const [values, grants] = await Promise.all([
        connection.getAll(wanted),
        claims.length > 0 ? this.leases.claim(connection, token, claims) : [],
        (hasTaggedEntries || queries.some(({ tagged }) => tagged)) && mirror.update(),
      ]);
      const version = this.namespace.readHead(values[0]) ?? (await this.restoreHead(connection));
      if (!version) return undefined;

      const decoded = this.decode(queries, values, version);
      const doubtful = decoded.filter((reply) => !isSettled(reply, mirror));
      if (doubtful.length > 0) {
        const askedAt = performance.now();
        await this.dropInvalidated(connection, doubtful, mirror);
        const laterMs = performance.now() - askedAt;
        for (const reply of decoded) reply.stored &&= { ...reply.stored, ageMs: reply.stored.ageMs + laterMs };
      }
      claims.forEach((claimed, at) => {
        const reply = decoded[claimed.index]!;
        reply.lease = this.leases.take(connection, token, claimed, grants[at]!, reply);
      });
      return (replies = decoded);
    } finally {
      if (!replies) this.leases.abandon(connection, token, claims);
    }
  }

  /** The namespace as it stands now. */
  async version(connection: Connection): Promise<NamespaceVersion | undefined> {
    return (await this.head(connection)) ?? this.restoreHead(connection);
  }

  private decode(queries: readonly Query[], values: (string | null)[], version: NamespaceVersion): OpenReply[] {
    const now = this.namespace.clock.now();
    let at = 1;
    return queries.map(({ cacheKey: { variant }, pinMs }) => {
      const raw = values[at++] ?? null;
      const record = variant !== '' || pinMs > 0 ? values[at++] || null : null;
      const stored = raw === null ? undefined : decodeEntry(raw, version.epoch, variant === '' ? '' : record, now);
      return { version, entryId: entryIdOf(raw), stored, generation: (pinMs > 0 && record) || undefined, lease: 0 };
    });
  }

  private async dropInvalidated(connection: Connection, replies: OpenReply[], mirror: TagMirror): Promise<void> {
    const tags = new Set<string>();
    const sources = new Set<string>();
    for (const { stored, version } of replies) {
      if (!mirror.areUntouched(stored!.tags, stored!.stamp, version)) for (const tag of stored!.tags) tags.add(tag);
      for (const key of stored!.builtFrom) sources.add(key);
    }
    const keys = [...sources];
    const [stamps, records] = await Promise.all([
      mirror.fetch([...tags]),
      connection.getAll(keys.map((key) => this.namespace.keys.generation(key))),
    ]);
    const recordOf = new Map(keys.map((key, index) => [key, records[index]]));
    for (const reply of replies) {
      const { tags, stamp, builtFrom, generations } = reply.stored!;
      const hasNewerTag = tags.some((tag) => (stamps.get(tag) ?? 0) > stamp);
      if (hasNewerTag || builtFrom.some((key, index) => recordOf.get(key) !== generations[index]))
        reply.stored = undefined;
    }
  }

  private mirrorOf(connection: Connection): TagMirror {
    let mirror = this.mirrors.get(connection);
    if (!mirror) this.mirrors.set(connection, (mirror = new TagMirror(connection, this.namespace.keys)));
    return mirror;
  }

  private async head(connection: Connection): Promise<NamespaceVersion | undefined> {
    return this.namespace.readHead((await connection.getAll([this.namespace.keys.head]))[0]);
  }

  /** After a flush or an eviction, a heartbeat begins a new epoch. */
  private async restoreHead(connection: Connection): Promise<NamespaceVersion | undefined> {
    await this.heartbeat.beatAnew(connection);
    return this.head(connection);
  }
}

/** Drops an entry that the mirror knows to be invalid; `false` if Redis must be asked about it. */
function isSettled(reply: OpenReply, mirror: TagMirror): boolean {
  const { stored, version } = reply;
  if (!stored) return true;
  const untouched = mirror.areUntouched(stored.tags, stored.stamp, version);
  if (untouched === false) reply.stored = undefined;
  return untouched === false || (untouched === true && stored.builtFrom.length === 0);
}
