import type { Redis } from 'ioredis';
import type { Address } from '../../redis/connection/connector.js';
import { nameOf } from '../../redis/connection/router.js';
import { causeOf } from '../../redis/connection/errors.js';
import { literal, TOKEN_LENGTH } from '../../redis/keyspace.js';
import type { Session } from './session.js';

/** The memory of one primary. `maxBytes` is 0 where there is no limit. */
export interface ServerMemory {
  server: string;
  usedBytes: number;
  maxBytes: number;
  evictionPolicy: string;
  evictedKeys: number;
}

/** Asks each server what only it knows. A user may lack the right to ask, so a refusal becomes a warning. */
export class Servers {
  readonly warnings = new Set<string>();

  constructor(private readonly session: Session) {}

  /**
   * The instances that listen to the bus, idle ones too; `undefined` if no server says. Each has a channel of its own,
   * which 0.1.0 names differently. On a Cluster, an idle one stays on its node when the head's slot moves away.
   */
  async instances(): Promise<{ all: number; firstRelease: number } | undefined> {
    const { keys, router } = this.session;
    const channels = (client: Redis, bus: string): Promise<unknown[]> =>
      client.pubsub('CHANNELS', `${literal(bus)}:${'?'.repeat(TOKEN_LENGTH)}`);
    const lists = await this.askEach(
      router.nodes,
      'Idle instances may be missing, as PUBSUB CHANNELS failed',
      (client) => Promise.all([channels(client, keys.headChannel), channels(client, keys.channel)]),
    );
    if (lists.length === 0) return undefined;
    return { all: new Set(lists.flat(2)).size, firstRelease: new Set(lists.flatMap(([, old]) => old)).size };
  }

  /** Each primary's memory, with a warning where its eviction does not suit a cache. */
  async memory(): Promise<ServerMemory[]> {
    const primaries = this.session.router.shards.map(({ address }) => address);
    const all = await this.askEach(primaries, 'The eviction policy is unchecked, as INFO failed', async (client) => {
      const info = (await Promise.all([client.info('memory'), client.info('stats')])).join('\n');
      const field = (name: string): string | undefined => new RegExp(`^${name}:(\\S+)`, 'm').exec(info)?.[1];
      return {
        server: `${client.stream.remoteAddress}:${client.stream.remotePort}`,
        usedBytes: Number(field('used_memory') ?? 0),
        maxBytes: Number(field('maxmemory') ?? 0),
        evictionPolicy: field('maxmemory_policy') ?? 'unknown',
        evictedKeys: Number(field('evicted_keys') ?? 0),
      };
    });
    for (const { maxBytes, evictionPolicy } of all) {
      if (maxBytes === 0)
        this.warnings.add('Redis reports no maxmemory, so it may grow until the machine is out of memory. Set one.');
      if (/lru|lfu|unknown/.test(evictionPolicy)) continue;
      const effect = evictionPolicy === 'noeviction' ? 'stores no new entries' : 'evicts hot entries too';
      this.warnings.add(
        `The eviction policy is ${evictionPolicy}, so a full Redis ${effect}. Use an lru or lfu policy.`,
      );
    }
    return all;
  }

  /** On connections of their own, since an error ends the one that it comes on. */
  private async askEach<T>(
    addresses: (Address | undefined)[],
    loss: string,
    ask: (client: Redis) => Promise<T>,
  ): Promise<T[]> {
    const replies: T[] = [];
    const asking = addresses.map((address) => this.session.connector.once(address, ({ client }) => ask(client)));
    for (const [at, reply] of (await Promise.allSettled(asking)).entries()) {
      const where = addresses[at] ? ` on ${nameOf(addresses[at])}` : '';
      if (reply.status === 'fulfilled') replies.push(reply.value);
      else this.warnings.add(`${loss}${where} (${causeOf(reply.reason)}).`);
    }
    return replies;
  }
}
