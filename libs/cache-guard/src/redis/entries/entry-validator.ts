import type { ChangeSet } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Bus } from '../bus/bus.js';
import { sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Namespace } from '../namespace.js';
import type { DecodedEntry } from './entry-format.js';
import { TagMirror } from './tag-ledger.js';

/** Something that holds an entry until it is found to be invalid. */
interface Holder {
  stored: DecodedEntry | undefined;
}

/** Checks entries against the namespace's head, the tag ledger, and the keys that they were built from. */
export class EntryValidator {
  private readonly mirrors = new WeakMap<Connection, TagMirror>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly bus: Pick<Bus, 'beatAnew'>,
  ) {}

  /** The version as far as the bus has told, if the ledger's copy is as new. It spares the head's shard a read. */
  knownVersion(withTags: boolean): NamespaceVersion | undefined {
    const version = this.namespace.knownVersion;
    return version && (!withTags || this.mirror?.reaches(version)) ? version : undefined;
  }

  /** The namespace's version as it stands now. `withTags` also updates the ledger's copy. */
  async fetchVersion(withTags: boolean): Promise<NamespaceVersion | undefined> {
    const { namespace } = this;
    const { versionsForgotten } = namespace;
    const read = await this.readHead(withTags);
    const version = read && (namespace.readHead(read[0]) ?? (await this.restoreHead()));
    if (versionsForgotten === namespace.versionsForgotten) namespace.knownVersion = version;
    return version;
  }

  /** After a flush or an eviction, a heartbeat begins a new epoch. */
  async restoreHead(): Promise<NamespaceVersion | undefined> {
    await this.bus.beatAnew();
    return this.namespace.readHead((await this.readHead(false))?.[0]);
  }

  mirrorOf(connection: Connection): TagMirror {
    let mirror = this.mirrors.get(connection);
    if (!mirror) this.mirrors.set(connection, (mirror = new TagMirror(connection, this.namespace.keys)));
    return mirror;
  }

  /**
   * Drops the entries that were invalidated. An entry that was built from others, or is older than the tag mirror,
   * takes a round trip; the promise then gives the holders that could not be checked, since a shard is away.
   * `counts` gets each entry that is dropped only because the ledger no longer reaches back to it.
   */
  dropInvalidated<T extends Holder>(
    holders: readonly T[],
    version: NamespaceVersion,
    unsent: readonly ChangeSet[],
    counts = { tagOverflows: 0 },
  ): Promise<T[]> | undefined {
    const { mirror } = this;
    const doubtful = holders.filter((holder) => !isSettled(holder, version, mirror, unsent));
    return doubtful.length > 0 ? this.askRedis(doubtful, version, counts) : undefined;
  }

  /** The copy of the ledger; `undefined` while the head's shard is away. */
  private get mirror(): TagMirror | undefined {
    const connection = this.router.head?.ready;
    return connection && this.mirrorOf(connection);
  }

  private async askRedis<T extends Holder>(
    doubtful: readonly T[],
    version: NamespaceVersion,
    counts: { tagOverflows: number },
  ): Promise<T[]> {
    const { mirror } = this;
    const tags = new Set<string>();
    const sources = new Set<string>();
    let oldest = Infinity;
    for (const { stored } of doubtful) {
      if (stored!.tags.length > 0) oldest = Math.min(oldest, stored!.stamp);
      if (!mirror?.areUntouched(stored!.tags, stored!.stamp, version)) for (const tag of stored!.tags) tags.add(tag);
      for (const key of stored!.builtFrom) sources.add(key);
    }
    const [stamps, records] = await Promise.all([
      this.router.useHead((connection) => this.mirrorOf(connection).fetch([...tags], oldest)),
      this.records([...sources]),
    ]);
    return doubtful.filter((holder) => {
      const { tags, stamp, builtFrom, generations } = holder.stored!;
      if (!stamps || builtFrom.some((key) => records.get(key) === undefined)) return true;
      const newer = tags.flatMap((tag) => stamps.get(tag) ?? []).filter((last) => last.stamp > stamp);
      if (newer.length > 0 && !newer.some(({ isRecorded }) => isRecorded)) counts.tagOverflows++;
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
    const wanted = keys.map((key) => this.namespace.keys.generation(key));
    const records = await sendInChunks(wanted, get, router.isSharded ? (key) => key : undefined);
    return new Map(keys.map((key, index) => [key, records[index]]));
  }

  private readHead(withTags: boolean): Promise<unknown[] | undefined> {
    return this.router.useHead(async (connection) => {
      const reading = connection.read<unknown[]>('mget', [this.namespace.keys.head]);
      return (await Promise.all([reading, withTags && this.mirrorOf(connection).update()]))[0];
    });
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
