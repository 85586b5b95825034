import type { CacheKey } from '../../core/model/cache-key.js';
import type { Content } from '../../core/model/entry.js';
import type { Lease, Reading } from '../../core/tiers/shared-tier.js';
import { Chain, type Chained } from '../../support/chain.js';
import { encodeEntry, LONGEST_LIFE_MS, type Fence } from './entry-format.js';
import { CLAIM, FINISH, FINISHED, RENEW } from './lease-scripts.js';
import { attempt } from '../connection/connection-manager.js';
import { encodeLeaseEnded } from '../bus/messages.js';
import type { Namespace } from '../namespace.js';
import type { Connection } from '../connection/connection.js';
import { newToken, TOKEN_LENGTH } from '../tokens.js';

/** A lease that Redis granted. It dies with its connection: another primary may have missed its removal. */
class HeldLease implements Lease, Chained<HeldLease> {
  previous: HeldLease | undefined;
  next: HeldLease | undefined;
  onAwaited: (() => void) | undefined;
  private readonly key: string;

  /** Two instances hold the same `token` once one has waited past `maxWait`. The first to finish stores. */
  constructor(
    private readonly held: Chain<HeldLease>,
    private readonly namespace: Namespace,
    private readonly connection: Connection,
    private readonly address: CacheKey,
    private readonly token: string,
    private readonly fence: Fence,
  ) {
    this.key = namespace.keys.entry(address);
    held.push(this);
  }

  get entryId(): string {
    return this.fence.entryId;
  }

  store(content: Content): Promise<boolean> {
    const { keepMs, tags } = content;
    if (tags.length > 0) this.namespace.noteTaggedLife(keepMs);
    const text = encodeEntry(content, this.fence, this.namespace.clock.now());
    return this.finish(keepMs > LONGEST_LIFE_MS ? -1 : Math.ceil(keepMs), text);
  }

  remove(): Promise<boolean> {
    return this.finish(0, undefined);
  }

  release(): void {
    // An instance that only shares the lease leaves it to the first holder, who may still succeed.
    if (this.token === this.entryId) void this.finish('', undefined);
    else this.held.remove(this);
  }

  async renew(): Promise<void> {
    if (await this.connection.enqueue(RENEW, { key: this.key, fields: this.token })) this.onAwaited?.();
  }

  private finish(ms: number | '', text: string | undefined): Promise<boolean> {
    this.held.remove(this);
    const item = { key: this.key, fields: `${this.token} ${this.fence.generation} ${ms}`, text };
    return this.connection.enqueue(FINISH, item).then((reply) => {
      // Without an answer nothing is known against the value, as in any outage.
      const flags = (reply ?? FINISHED.stood) as number;
      if (flags & FINISHED.awaited) void attempt(this.connection, () => this.wakeWaiters());
      return (flags & FINISHED.stood) !== 0;
    });
  }

  private wakeWaiters(): Promise<unknown> {
    const { channel } = this.namespace.keys;
    return this.connection.watch(this.connection.client.publish(channel, encodeLeaseEnded(this.address)), channel);
  }
}

/** Claims leases, and renews those that this instance holds. */
export class Leases {
  private readonly held = new Chain<HeldLease>();

  constructor(private readonly namespace: Namespace) {}

  claim(
    connection: Connection,
    address: CacheKey,
    reading: Reading,
    share: boolean,
  ): Promise<Lease | number | undefined> {
    const entryId = newToken();
    const flags = (address.variant === '' ? '' : 'v') + (share ? 's' : '');
    const item = { key: this.namespace.keys.entry(address), fields: `${entryId} ${reading.entryId} ${flags}` };
    return connection.enqueue(CLAIM, item).then((reply) => {
      const granted = reply === 1 ? entryId : reply;
      if (typeof granted !== 'string') return granted === -1 ? undefined : (granted as number | undefined);
      const { epoch, stamp } = reading.version;
      const fence = { entryId, epoch, stamp, generation: granted.slice(TOKEN_LENGTH) };
      return this.hold(connection, address, granted.slice(0, TOKEN_LENGTH), fence);
    });
  }

  /** Keeps a granted lease alive until it is ended, which must happen exactly once. */
  hold(connection: Connection, address: CacheKey, token: string, fence: Fence): Lease {
    return new HeldLease(this.held, this.namespace, connection, address, token, fence);
  }

  renewAll(): void {
    this.held.forEach((lease) => void lease.renew());
  }
}
