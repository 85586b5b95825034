import type { Address } from '../core/address.js';
import type { Content } from '../core/entry.js';
import type { Lease, Reading } from '../core/shared-tier.js';
import { encodeEntry, type Fence } from './entry-format.js';
import type { EntryKeys } from './keyspace.js';
import { CLAIM, FINISH, RENEW } from './lease-scripts.js';
import { attempt } from './link.js';
import { encodeLeaseEnded } from './messages.js';
import type { Namespace } from './namespace.js';
import type { Session } from './session.js';
import { newToken, TOKEN_LENGTH } from './tokens.js';

/** Redis refuses an expiry that overflows; anything this far off is for ever. */
const LONGEST_EXPIRY_MS = 1e14;

/** A lease as Redis granted it. It dies with its session: another primary may have missed its removal. */
interface Grant {
  readonly session: Session;
  readonly address: Address;
  readonly keys: EntryKeys;
  /** Two instances hold the same token once one has waited past `maxWait`. The first to finish stores. */
  readonly token: string;
  readonly fence: Fence;
}

/** Claims leases, renews those that this instance holds, and stores under them. */
export class Leases {
  private readonly held = new Map<Grant, Lease>();

  constructor(private readonly namespace: Namespace) {}

  async claim(
    session: Session,
    address: Address,
    reading: Reading,
    share: boolean,
  ): Promise<Lease | number | undefined> {
    const keys = this.namespace.keys.entryKeys(address);
    const entryId = newToken();
    const flags = (address.variant === '' ? '' : 'v') + (share ? 's' : '');
    const reply = (await session.enqueue(CLAIM, { keys, args: [entryId, reading.entryId, flags] })) as string | number;
    if (typeof reply === 'number') return reply < 0 ? undefined : reply;
    const { epoch, stamp } = reading.basis;
    const fence = { entryId, epoch, stamp, generation: reply.slice(TOKEN_LENGTH) };
    return this.hold({ session, address, keys, token: reply.slice(0, TOKEN_LENGTH), fence });
  }

  /** Keeps a granted lease alive until it is ended. */
  hold(grant: Grant): Lease {
    const isSharer = grant.token !== grant.fence.entryId;
    const lease: Lease = {
      entryId: grant.fence.entryId,
      onAwaited: undefined,
      store: (content) => this.store(grant, content),
      remove: () => this.finish(grant, 0, ''),
      // The first holder may still succeed.
      release: () => void (isSharer ? this.held.delete(grant) : this.finish(grant, '', '')),
    };
    this.held.set(grant, lease);
    return lease;
  }

  renewAll(): void {
    for (const [{ session, keys, token }, lease] of this.held) {
      void attempt(session, async () => {
        if (await session.enqueue(RENEW, { keys, args: [token] })) lease.onAwaited?.();
      });
    }
  }

  private store(grant: Grant, content: Content): Promise<boolean> {
    const { keepMs, tags } = content;
    if (tags.length > 0) this.namespace.noteTaggedLife(keepMs);
    const text = encodeEntry(content, grant.fence, this.namespace.clock.now());
    return this.finish(grant, keepMs > LONGEST_EXPIRY_MS ? -1 : Math.ceil(keepMs), text);
  }

  private async finish(grant: Grant, ms: number | '', text: string): Promise<boolean> {
    const { session, address, keys, token, fence } = grant;
    this.held.delete(grant);
    const args = [token, fence.generation, ms, text, this.namespace.keys.channel, encodeLeaseEnded(address)];
    // Without an answer nothing is known against the value, as in any outage.
    return (await attempt(session, () => session.enqueue(FINISH, { keys, args }))) !== 0;
  }
}
