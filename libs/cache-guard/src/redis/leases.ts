import type { Address } from '../core/address.js';
import type { Content } from '../core/entry.js';
import type { Lease, Reading } from '../core/shared-tier.js';
import { Chain, type Chained } from '../support/chain.js';
import { encodeEntry, LONGEST_LIFE_MS, type Fence } from './entry-format.js';
import { CLAIM, FINISH, FINISHED, RENEW } from './lease-scripts.js';
import { attempt } from './link.js';
import { encodeLeaseEnded } from './messages.js';
import type { Namespace } from './namespace.js';
import type { Session } from './session.js';
import { newToken, TOKEN_LENGTH } from './tokens.js';

/** A lease that Redis granted. It dies with its session: another primary may have missed its removal. */
class HeldLease implements Lease, Chained<HeldLease> {
  previous: HeldLease | undefined;
  next: HeldLease | undefined;
  onAwaited: (() => void) | undefined;
  private readonly key: string;

  /** Two instances hold the same `token` once one has waited past `maxWait`. The first to finish stores. */
  constructor(
    private readonly held: Chain<HeldLease>,
    private readonly namespace: Namespace,
    private readonly session: Session,
    private readonly address: Address,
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
    if (await this.session.enqueue(RENEW, { key: this.key, fields: this.token })) this.onAwaited?.();
  }

  private finish(ms: number | '', text: string | undefined): Promise<boolean> {
    this.held.remove(this);
    const item = { key: this.key, fields: `${this.token} ${this.fence.generation} ${ms}`, text };
    return this.session.enqueue(FINISH, item).then((reply) => {
      // Without an answer nothing is known against the value, as in any outage.
      const flags = (reply ?? FINISHED.stood) as number;
      if (flags & FINISHED.awaited) void attempt(this.session, () => this.wakeWaiters());
      return (flags & FINISHED.stood) !== 0;
    });
  }

  private wakeWaiters(): Promise<unknown> {
    const { channel } = this.namespace.keys;
    return this.session.watch(this.session.client.publish(channel, encodeLeaseEnded(this.address)), channel);
  }
}

/** Claims leases, and renews those that this instance holds. */
export class Leases {
  private readonly held = new Chain<HeldLease>();

  constructor(private readonly namespace: Namespace) {}

  claim(session: Session, address: Address, reading: Reading, share: boolean): Promise<Lease | number | undefined> {
    const entryId = newToken();
    const flags = (address.variant === '' ? '' : 'v') + (share ? 's' : '');
    const item = { key: this.namespace.keys.entry(address), fields: `${entryId} ${reading.entryId} ${flags}` };
    return session.enqueue(CLAIM, item).then((reply) => {
      const granted = reply === 1 ? entryId : reply;
      if (typeof granted !== 'string') return granted === -1 ? undefined : (granted as number | undefined);
      const { epoch, stamp } = reading.basis;
      const fence = { entryId, epoch, stamp, generation: granted.slice(TOKEN_LENGTH) };
      return this.hold(session, address, granted.slice(0, TOKEN_LENGTH), fence);
    });
  }

  /** Keeps a granted lease alive until it is ended, which must happen exactly once. */
  hold(session: Session, address: Address, token: string, fence: Fence): Lease {
    return new HeldLease(this.held, this.namespace, session, address, token, fence);
  }

  renewAll(): void {
    this.held.forEach((lease) => void lease.renew());
  }
}
