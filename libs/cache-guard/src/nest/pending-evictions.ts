import { setTimeout as sleep } from 'node:timers/promises';
import type { Cache } from '../core/cache.js';

const POLL_MS = 10;

interface Pending {
  readonly where: string;
  /** Evicts what can be named without the call's result. Never rejects. */
  evict(): Promise<unknown>;
}

/** The calls of `@CacheEvict` and `@CachePut` methods that are under way. Any of them may have written already. */
export class PendingEvictions {
  /** How long a closing app waits for them. Docker allows 10 s for the whole shutdown. */
  patienceMs = 3000;
  private readonly calls = new Set<Pending>();

  constructor(private readonly cache: Cache) {}

  /** Notes a call until the returned function is called. */
  add(where: string, evict: Pending['evict']): () => void {
    const call = { where, evict };
    this.calls.add(call);
    return () => void this.calls.delete(call);
  }

  /** Gives the calls, and the transactions that hold changes back, time to end. Then it evicts for those that have not. */
  async finish(): Promise<void> {
    // Without Redis, no entry outlives the app.
    if (this.cache.stats().redis === 'none') return;
    const { transactions, log } = this.cache;
    const isBusy = (): boolean => this.calls.size > 0 || transactions.holdChanges;
    for (const end = performance.now() + this.patienceMs; isBusy() && performance.now() < end;) await sleep(POLL_MS);
    if (!isBusy()) return;
    const late = [...this.calls];
    const names = [...new Set(late.map(({ where }) => where))].join(', ') || 'a transaction';
    log.warn(`Closing before the end of ${names}. Its evictions are made now, so a later write goes unnoticed.`);
    await Promise.all([...late.map((call) => call.evict()), transactions.endDeclared()]);
  }
}
