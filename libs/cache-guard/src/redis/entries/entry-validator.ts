import type { ChangeSet } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import { withFoldedTags } from '../../core/model/tags.js';
import { messageOf } from '../../support/errors.js';
import type { Bus } from '../bus/bus.js';
import { sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Keyspace } from '../keyspace.js';
import { FLOOR_MEMBER, OVERFLOWN_STAMPS, TAG_CHANGES } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';
import type { DecodedEntry } from './entry-format.js';

/** Something that holds an entry until it is found to be invalid. */
interface Holder {
  stored: DecodedEntry | undefined;
}

/** Checks entries against their tags and the keys that they were built from. */
export class EntryValidator {
  /** How many entries it has dropped only because the ledger no longer reaches back to them. */
  overflows = 0;

  constructor(
    private readonly keys: Keyspace,
    private readonly router: Router,
    private readonly head: HeadReader,
  ) {}

  /**
   * Drops the entries that were invalidated. One that was built from others, or is older than the tag mirror, takes a
   * round trip; it then resolves to the holders whose entries could not be checked, since a shard is away.
   */
  dropInvalidated<T extends Holder>(
    holders: readonly T[],
    version: NamespaceVersion,
    unsent: readonly ChangeSet[],
  ): Promise<T[]> | undefined {
    const { mirror } = this.head;
    const doubtful = holders.filter((holder) => !isSettled(holder, version, mirror, unsent));
    return doubtful.length > 0 ? this.ask(doubtful, version, mirror) : undefined;
  }

  private async ask<T extends Holder>(
    doubtful: readonly T[],
    version: NamespaceVersion,
    mirror: TagMirror | undefined,
  ): Promise<T[]> {
    const tags = new Set<string>();
    const sources = new Set<string>();
    let oldest = Infinity;
    for (const { stored } of doubtful) {
      if (stored!.tags.length > 0) oldest = Math.min(oldest, stored!.stamp);
      if (!mirror?.areUntouched(stored!.tags, stored!.stamp, version)) for (const tag of stored!.tags) tags.add(tag);
      for (const key of stored!.builtFrom) sources.add(key);
    }
    const [stamps, records] = await Promise.all([
      this.router.useHead((connection) => this.head.mirrorOf(connection).fetch([...tags], oldest)),
      this.records([...sources]),
    ]);
    return doubtful.filter((holder) => {
      const { tags, stamp, builtFrom, generations } = holder.stored!;
      if (!stamps || builtFrom.some((key) => records.get(key) === undefined)) return true;
      const newer = tags.flatMap((tag) => stamps.get(tag) ?? []).filter((last) => last.stamp > stamp);
      if (newer.length > 0 && !newer.some(({ isRecorded }) => isRecorded)) this.overflows++;
      if (newer.length > 0 || builtFrom.some((key, index) => records.get(key) !== generations[index]))
        holder.stored = undefined;
      return false;
    });
  }

  /** Each key's generation record: `null` if there is none, `undefined` if its shard is away. */
  private async records(keys: readonly string[]): Promise<Map<string, string | null | undefined>> {
    const { router } = this;
    const get = async (some: readonly string[]): Promise<(string | null | undefined)[]> =>
      (await router.use(some[0]!, (connection) => connection.read<(string | null)[]>('mget', some as string[]))) ?? [];
    const wanted = keys.map((key) => this.keys.generation(key));
    const records = await sendInChunks(wanted, get, router.isSharded ? (key) => key : undefined);
    return new Map(keys.map((key, index) => [key, records[index]]));
  }
}

/** Drops an entry that this instance knows to be invalid; `false` if Redis must be asked about it. */
function isSettled(
  holder: Holder,
  version: NamespaceVersion,
  mirror: TagMirror | undefined,
  unsent: readonly ChangeSet[],
): boolean {
  if (!holder.stored) return true;
  const { tags, stamp, builtFrom } = holder.stored;
  if (tags.length + builtFrom.length === 0) return true;
  const touches = (set: ChangeSet): boolean =>
    tags.some((tag) => set.touchesTag(tag)) || builtFrom.some((key) => set.touchesKey(key));
  const untouched = !unsent.some(touches) && mirror?.areUntouched(tags, stamp, version);
  if (untouched === false) holder.stored = undefined;
  return untouched === false || (untouched === true && builtFrom.length === 0);
}

/** Reads the namespace's head and its tag ledger, which together say whether an entry is still valid. */
export class HeadReader {
  private readonly mirrors = new WeakMap<Connection, TagMirror>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly heartbeat: Pick<Bus, 'beatAnew'>,
  ) {}

  /** The copy of the ledger; `undefined` while the head's shard is away. */
  get mirror(): TagMirror | undefined {
    const connection = this.router.head?.ready;
    return connection && this.mirrorOf(connection);
  }

  /** The version as far as the bus has told, if the ledger's copy is as new. It spares the head's shard a read. */
  known(withTags: boolean): NamespaceVersion | undefined {
    const version = this.namespace.knownVersion;
    return version && (!withTags || this.mirror?.reaches(version)) ? version : undefined;
  }

  /** The namespace as it stands now. */
  async fetch(withTags: boolean): Promise<NamespaceVersion | undefined> {
    const { namespace } = this;
    const { versionsForgotten } = namespace;
    const read = await this.read(withTags);
    const version = read && (namespace.readHead(read[0]) ?? (await this.restore()));
    if (versionsForgotten === namespace.versionsForgotten) namespace.knownVersion = version;
    return version;
  }

  /** After a flush or an eviction, a heartbeat begins a new epoch. */
  async restore(): Promise<NamespaceVersion | undefined> {
    await this.heartbeat.beatAnew();
    return this.namespace.readHead((await this.read(false))?.[0]);
  }

  mirrorOf(connection: Connection): TagMirror {
    let mirror = this.mirrors.get(connection);
    if (!mirror) this.mirrors.set(connection, (mirror = new TagMirror(connection, this.namespace.keys)));
    return mirror;
  }

  private read(withTags: boolean): Promise<unknown[] | undefined> {
    return this.router.useHead(async (connection) => {
      const reading = connection.read<unknown[]>('mget', [this.namespace.keys.head]);
      return (await Promise.all([reading, withTags && this.mirrorOf(connection).update()]))[0];
    });
  }
}

/** The most tag records that an instance copies. */
const MOST_RECORDS = 50_000;
/** The most records that one update fetches, and the most while another is on its way with the same ones. */
const MOST_FETCHED = { alone: 5000, beside: 20 };

/** When a tag was last invalidated. Where the ledger's record may have gone, it is the latest that this can have been. */
export interface TagStamp {
  readonly stamp: number;
  readonly isRecorded: boolean;
}

type Changes = [epoch: string, from: string, upTo: string, records: string[]];

/**
 * A copy of the newest part of the tag ledger, so that a tagged entry can be checked with no second round trip.
 * Reads bring it up to date as they go. It belongs to one connection, since another primary may have another ledger.
 */
export class TagMirror {
  /** The stamp of each tag's last invalidation, oldest first. */
  private readonly stamps = new Map<string, number>();
  private epoch = '';
  /** It holds every record with a stamp above `from`, up to `upTo`. */
  private from = 0;
  private upTo = 0;
  private updates = 0;

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keyspace,
  ) {}

  /** Fetches the records that it lacks. */
  async update(): Promise<void> {
    const isAlone = this.updates++ === 0;
    const args = [this.epoch, this.upTo, isAlone ? MOST_FETCHED.alone : MOST_FETCHED.beside];
    const updating = this.connection.run(TAG_CHANGES, { keys: [this.keys.head, this.keys.tags], args });
    const changes = (await updating.finally(() => this.updates--)) as Changes | null;
    if (changes && (isAlone || this.follows(changes))) this.apply(changes);
  }

  /** Whether it has every record up to this version. */
  reaches(version: NamespaceVersion): boolean {
    return version.epoch === this.epoch && version.stamp <= this.upTo;
  }

  /** Whether none of the tags was invalidated between `stamp` and `version`; `undefined` if it cannot tell. */
  areUntouched(tags: readonly string[], stamp: number, version: NamespaceVersion): boolean | undefined {
    if (tags.length === 0 || stamp >= version.stamp) return true;
    if (stamp < this.from || !this.reaches(version)) return undefined;
    return tags.every((tag) => (this.stamps.get(tag) ?? 0) <= stamp);
  }

  /** Asks when each tag may last have been invalidated. Stamps up to `oldest` need not be told apart. */
  async fetch(tags: readonly string[], oldest = 0): Promise<Map<string, TagStamp>> {
    const stamps = await sendInChunks(tags, (some) => this.fetchSome(some, oldest));
    return new Map(tags.map((tag, index) => [tag, stamps[index]!]));
  }

  private async fetchSome(tags: readonly string[], oldest: number): Promise<TagStamp[]> {
    const { connection, keys } = this;
    const members = tags.map((tag) => `#${tag}`);
    const reading = connection.read<(string | null)[]>('zmscore', [keys.tags, FLOOR_MEMBER, ...members]);
    const [floorScore, ...scores] = await reading.catch(unlessWrongType);
    // With no ledger, any tag may have been invalidated just now.
    const floor = floorScore ? -Number(floorScore) : Infinity;
    const call = { keys: [keys.overflow], args: [floor, ...members] };
    const bounds = floorScore && floor > oldest ? ((await connection.run(OVERFLOWN_STAMPS, call)) as string[]) : [];
    return tags.map((_, index) => {
      const [recorded, bound] = [Number(scores[index] ?? 0), Number(bounds[index] ?? floor)];
      return { stamp: Math.max(recorded, bound), isRecorded: recorded >= bound };
    });
  }

  /** Whether the changes begin where it ends. */
  private follows([epoch, from]: Changes): boolean {
    return epoch === this.epoch && Number(from) <= this.upTo;
  }

  private apply(changes: Changes): void {
    const [epoch, from, upTo, records] = changes;
    if (!this.follows(changes)) {
      this.stamps.clear();
      this.epoch = epoch;
      this.from = Number(from);
    } else if (Number(upTo) <= this.upTo) {
      return;
    }
    this.upTo = Number(upTo);
    for (let at = records.length - 2; at >= 0; at -= 2) {
      const tag = records[at]!.slice(1);
      // Releases up to 0.2.0 record a tag only as it was written.
      for (const spelling of withFoldedTags([tag])) {
        this.stamps.delete(spelling);
        this.stamps.set(spelling, Number(records[at + 1]));
      }
    }
    if (this.stamps.size > MOST_RECORDS) this.forgetOlderHalf();
  }

  private forgetOlderHalf(): void {
    for (const [tag, stamp] of this.stamps) {
      if (this.stamps.size <= MOST_RECORDS / 2) return;
      this.stamps.delete(tag);
      this.from = Math.max(this.from, stamp);
    }
  }
}

function unlessWrongType(error: unknown): (string | null)[] {
  if (messageOf(error).startsWith('WRONGTYPE')) return [];
  throw error;
}
