import type { CacheKey } from '../../core/model/cache-key.js';
import type { NamespaceVersion, Reading } from '../../core/tiers/shared-tier.js';
import { messageOf } from '../../support/errors.js';
import { decodeEntry, entryIdOf, type DecodedEntry } from './entry-format.js';
import type { Heartbeat } from '../bus/heartbeat.js';
import { FLOOR_MEMBER } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import type { Connection } from '../connection/connection.js';
import { chunks, gather } from '../connection/slots.js';

interface OpenReading extends Reading {
  stored: DecodedEntry | undefined;
}

/** Reads entries and decides which are still valid. */
export class EntryReader {
  constructor(
    private readonly namespace: Namespace,
    private readonly heartbeat: Heartbeat,
  ) {}

  /** One round trip, and one more if a tag was invalidated since one of the tagged entries was loaded. */
  async read(connection: Connection, addresses: readonly CacheKey[]): Promise<Reading[] | undefined> {
    const { keys, clock } = this.namespace;
    const wanted = [keys.head];
    for (const address of addresses) {
      wanted.push(keys.entry(address));
      if (address.variant !== '') wanted.push(keys.generation(address.key));
    }
    const values = await connection.getAll(wanted);
    const version = this.namespace.readHead(values[0]) ?? (await this.restoreHead(connection));
    if (!version) return undefined;

    const now = clock.now();
    const doubtful: OpenReading[] = [];
    let at = 1;
    const readings = addresses.map(({ variant }) => {
      const raw = values[at++] ?? null;
      const generation = variant === '' ? '' : values[at++] || null;
      const stored = raw === null ? undefined : decodeEntry(raw, version.epoch, generation, now);
      const reading = { version, entryId: entryIdOf(raw), stored };
      if (stored && stored.tags.length > 0 && stored.stamp < version.stamp) doubtful.push(reading);
      return reading;
    });
    if (doubtful.length > 0) await this.dropInvalidated(connection, doubtful);
    return readings;
  }

  /** The namespace as it stands now. */
  async version(connection: Connection): Promise<NamespaceVersion | undefined> {
    return (await this.head(connection)) ?? this.restoreHead(connection);
  }

  private async head(connection: Connection): Promise<NamespaceVersion | undefined> {
    return this.namespace.readHead((await connection.getAll([this.namespace.keys.head]))[0]);
  }

  /** After a flush or an eviction, a heartbeat begins a new epoch. */
  private async restoreHead(connection: Connection): Promise<NamespaceVersion | undefined> {
    await this.heartbeat.beat(connection);
    const version = await this.head(connection);
    if (version) return version;
    // That was a beat already under way, sent before the head went.
    await this.heartbeat.beat(connection);
    return this.head(connection);
  }

  private async dropInvalidated(connection: Connection, readings: OpenReading[]): Promise<void> {
    const tags = new Set<string>();
    for (const { stored } of readings) for (const tag of stored!.tags) tags.add(tag);
    const names = [...tags];
    const stamps = await gather(chunks(names, undefined), (some) => this.stampsOf(connection, some));
    const stampOf = new Map(names.map((tag, index) => [tag, stamps[index]!]));
    for (const reading of readings) {
      const { tags, stamp } = reading.stored!;
      if (tags.some((tag) => stampOf.get(tag)! > stamp)) reading.stored = undefined;
    }
  }

  /** When each tag may last have been invalidated: by its record, else by the floor, and with no ledger just now. */
  private async stampsOf(connection: Connection, tags: string[]): Promise<number[]> {
    const ledger = this.namespace.keys.tags;
    const members = [FLOOR_MEMBER, ...tags.map((tag) => `#${tag}`)];
    const scores = await connection.watch(connection.client.zmscore(ledger, members).catch(unlessWrongType), ledger);
    const floor = scores[0] ? -Number(scores[0]) : Infinity;
    return tags.map((_, index) => Math.max(floor, Number(scores[index + 1] ?? 0)));
  }
}

function unlessWrongType(error: unknown): (string | null)[] {
  if (messageOf(error).startsWith('WRONGTYPE')) return [];
  throw error;
}
