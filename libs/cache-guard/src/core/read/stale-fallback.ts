import { EntryResult, OwnResult, type CacheResult } from '../model/cache-result.js';
import type { Entry } from '../model/entry.js';
import type { Read } from '../model/read-request.js';
import type { Runtime } from '../runtime.js';

/** Answers a read whose load failed, was refused or is slow: with the old value, or else with its fallback. */
export class StaleFallback {
  constructor(private readonly runtime: Runtime) {}

  /** The answer to a failed or refused load. Rejects with its error if the policy offers none. */
  async fromFailure(read: Read<unknown>, error: unknown, mayUseOldValue: boolean): Promise<CacheResult> {
    const { group, fallback } = read.policy;
    const old = mayUseOldValue ? await this.oldValue(read) : undefined;
    if (old) {
      group.logHidden('an old value stands in', error);
      return this.standIn(read, old);
    }
    if (!fallback) throw error;
    group.logHidden('its fallback answers', error);
    group.counters.fallbacks++;
    read.parent?.taint();
    return new OwnResult(await fallback(error, ...read.args));
  }

  /** The load's answer, or the old value if there is one and the load outlasts `softTimeoutMs`. */
  softly(read: Read<unknown>, loaded: Promise<CacheResult>, softTimeoutMs: number): Promise<CacheResult> {
    return new Promise((resolve, reject) => {
      let answered = false;
      const timer = this.runtime.clock.after(softTimeoutMs, () => {
        void this.oldValue(read).then((old) => old && !answered && resolve(this.standIn(read, old)));
      });
      void loaded.then(resolve, reject).then(() => {
        answered = true;
        timer.cancel();
      });
    });
  }

  // It is looked up when it is needed, not kept from before the load, so that an invalidation in between removes it.
  private async oldValue({ address, policy }: Read<unknown>): Promise<Entry | undefined> {
    if (policy.staleIfErrorMs === 0) return undefined;
    const { local, lookups, clock } = this.runtime;
    const held = policy.memory ? local.peek(address.id) : undefined;
    const entry = held ?? (await lookups?.find(address, policy.memory))?.entry;
    return entry && clock.now() < entry.expiresAt + policy.staleIfErrorMs ? entry : undefined;
  }

  private standIn({ policy, parent, callers }: Read<unknown>, entry: Entry): CacheResult {
    policy.group.counters.standIns += callers;
    parent?.taint();
    return new EntryResult('STALE', this.runtime.clock.now() - entry.bornAt, entry, policy.frozen);
  }
}
