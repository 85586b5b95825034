import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheKey } from '../../core/model/cache-key.js';
import type { Change } from '../../core/model/change.js';
import type { NamespaceVersion } from '../../core/model/dependencies.js';
import type { Draft } from '../../core/model/entry.js';
import type { Observation } from '../../core/tiers/shared-tier.js';
import type { Connection } from '../connection/connection.js';
import type { Grant, Leases } from '../entries/leases.js';
import type { Namespace } from '../namespace.js';
import { newToken } from '../tokens.js';

const LONGEST_WINDOW_MS = 500;

/** A `set`: a delete that also takes the entry's lease, under which the value is then stored. */
export interface SetChange extends Change {
  readonly grant: Grant;
  readonly draft: Draft;
  readonly observation: Observation | undefined;
  granted: boolean;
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

  constructor(
    private readonly namespace: Namespace,
    private readonly leases: Leases,
    silenceMs: number,
  ) {
    this.windowMs = Math.min(LONGEST_WINDOW_MS, silenceMs / 2);
  }

  changeFor(cacheKey: CacheKey, draft: Draft, observation: Observation | undefined): SetChange {
    const token = newToken();
    const generation = cacheKey.variant === '' ? '' : token;
    const grant = { cacheKey, key: this.namespace.keys.entry(cacheKey), token, generation, replaces: '' };
    return { kind: 'delete', name: cacheKey.key, grant, draft, observation, granted: false, stored: false };
  }

  /** Sends the values now, behind their changes and without waiting for the leases. */
  async sendAhead(connection: Connection, sets: readonly SetChange[]): Promise<void> {
    const sentAt = performance.now();
    const writes = sets.map(({ grant, draft, observation }) => ({ grant, draft, version: observation?.version }));
    const stored = await this.leases.write(connection, writes, Math.floor(this.namespace.clock.now() + this.windowMs));
    // The second window allows for an error in this instance's estimate of Redis's time.
    if (connection.ended) this.quietAt = Math.max(this.quietAt, sentAt + 2 * this.windowMs);
    else sets.forEach((set, index) => (set.stored = stored[index]!));
  }

  /** Stores the values that have a lease and are not stored yet. */
  async sendGranted(connection: Connection, sets: readonly SetChange[], version: NamespaceVersion): Promise<void> {
    const send = async (set: SetChange): Promise<void> => {
      set.stored = await this.leases.hold(connection, set.grant, set.observation?.version ?? version).store(set.draft);
    };
    await Promise.all(sets.filter(({ granted, stored }) => granted && !stored).map(send));
  }

  /** Resolves when Redis will no longer take a value that got no reply. */
  async quiet(): Promise<void> {
    const leftMs = this.quietAt - performance.now();
    if (leftMs > 0) await sleep(leftMs);
  }
}
