import type { Clock } from '../../support/clock.js';
import { BoundedMap } from '../../support/collections.js';
import type { CacheState } from '../state.js';

const FIRST_MS = 250;
const LONGEST_MS = 10_000;

/** When each entry whose loads keep failing may be loaded again. The pause doubles with each failure. */
export class Backoffs {
  private readonly clock: Clock;
  private readonly byId: BoundedMap<string, { failures: number; until: number }>;

  constructor(
    { clock, mostKeys }: CacheState,
    /** How many failures in a row bring no pause yet. */
    private readonly tolerated = 0,
  ) {
    this.clock = clock;
    this.byId = new BoundedMap(mostKeys);
  }

  until(id: string): number {
    return this.byId.get(id)?.until ?? -Infinity;
  }

  isPaused(id: string): boolean {
    return this.byId.size > 0 && this.clock.now() < this.until(id);
  }

  failed(id: string): void {
    const failures = (this.byId.get(id)?.failures ?? 0) + 1;
    const doublings = failures - this.tolerated - 1;
    const pauseMs = doublings < 0 ? 0 : Math.min(LONGEST_MS, FIRST_MS * 2 ** doublings);
    this.byId.set(id, { failures, until: this.clock.now() + pauseMs });
  }

  succeeded(id: string): void {
    this.byId.delete(id);
  }

  clear(): void {
    this.byId.clear();
  }
}
