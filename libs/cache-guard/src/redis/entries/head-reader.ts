import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Heartbeat } from '../bus/heartbeat.js';
import type { Connection } from '../connection/connection.js';
import type { Router } from '../connection/router.js';
import type { Namespace } from '../namespace.js';
import { TagMirror } from './tag-mirror.js';

/** Reads the namespace's head and its tag ledger, which together say whether an entry is still valid. */
export class HeadReader {
  private readonly mirrors = new WeakMap<Connection, TagMirror>();

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
    private readonly heartbeat: Pick<Heartbeat, 'beatAnew'>,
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
