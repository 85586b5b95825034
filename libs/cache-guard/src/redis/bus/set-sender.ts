import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheKey } from '../../core/model/cache-key.js';
import type { Change } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Observation } from '../../core/tiers/shared-tier.js';
import type { Connection } from '../connection/connection.js';
import type { Grant, Leases } from '../entries/leases.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../keyspace.js';

const LONGEST_WINDOW_MS = 500;
/** A larger upload could miss the window and have to be repeated, or outlast its lease. */
const LARGE_CHARS = 256 * 1024;

/** A `set`: a delete that also takes the entry's lease, under which the value is then stored. */
export interface SetChange extends Change {
  readonly grant: Grant;
  readonly draft: Draft;
  readonly observation: Observation | undefined;
  /** The connection on which Redis granted the lease. */
  grantedBy: Connection | undefined;
  stored: boolean;
}

/** Whether a change is a `set`. */
export function isSet(change: Change): change is SetChange {
  return 'grant' in change;
}

/**
 * Sends the values of `set`s.
 *
 * A value that goes out together with its delete could be held up in the network, and land after an invalidation that
 * was made later. So Redis takes it only within a short window, and a `set` that got no reply waits that window out.
 * One that missed its window is sent again under its lease, which any later invalidation removes.
 */
export class SetSender {
  private readonly windowMs: number;
  private quietAt = 0;
  /** One wait for all, so that they go on in the order in which they came. Timers of their own would not keep it. */
  private waiting: Promise<void> | undefined;

  constructor(
    private readonly namespace: Namespace,
    private readonly leases: Leases,
    silenceMs: number,
  ) {
    this.windowMs = Math.min(LONGEST_WINDOW_MS, silenceMs / 2);
  }

  changeFor(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined): SetChange {
    const token = newToken();
    const generation = cacheKey.variant === '' && draft.text.length <= LARGE_CHARS ? '' : token;
    const grant = { cacheKey, key: this.namespace.keys.entry(cacheKey), token, generation, replaces: '' };
    return { kind: 'delete', name: cacheKey.key, grant, draft, observation, grantedBy: undefined, stored: false };
  }

  /** Sends the values now, behind their changes and without waiting for the leases, unless they are large. */
  async sendAhead(connection: Connection, sets: readonly SetChange[]): Promise<void> {
    if (sets.reduce((chars, { draft }) => chars + draft.text.length, 0) > LARGE_CHARS) return;
    const sentAt = performance.now();
    const stored = await this.leases.write(connection, sets, Math.floor(this.namespace.clock.now() + this.windowMs));
    // The second window allows for an error in this instance's estimate of Redis's time.
    if (stored.includes(undefined)) this.quietAt = Math.max(this.quietAt, sentAt + 2 * this.windowMs);
    sets.forEach((set, index) => (set.stored = stored[index] ?? false));
  }

  /** Stores the values that have a lease and are not stored yet. Without a version it gives the leases back. */
  async sendGranted(sets: readonly SetChange[], version: NamespaceVersion | undefined): Promise<void> {
    const send = async (set: SetChange): Promise<void> => {
      if (!version) return this.leases.orphan(set.grant);
      const { version: own = version, builtFrom } = set.observation ?? {};
      const lease = this.leases.hold(set.grantedBy!, set.grant, own);
      set.stored = await lease.store(set.draft, builtFrom && { version: own, generations: builtFrom });
    };
    await Promise.all(sets.filter(({ grantedBy, stored }) => grantedBy && !stored).map(send));
  }

  /** Set while Redis could still take a value that got no reply; resolves when it no longer will. */
  quiet(): Promise<void> | undefined {
    if (performance.now() < this.quietAt) this.waiting ??= this.waitUntilQuiet();
    return this.waiting;
  }

  private async waitUntilQuiet(): Promise<void> {
    do await sleep(Math.max(1, this.quietAt - performance.now()));
    while (performance.now() < this.quietAt);
    this.waiting = undefined;
  }
}
