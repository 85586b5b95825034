import { isLive, type Finding, type Page } from '../../redis/inspection.js';

/** Keys that begin with an id would each make a prefix of their own. */
const MOST_PREFIXES = 1000;

/** Entries and their sizes. `dead` ones are invalidated or expired, but still in Redis. */
export interface Tally {
  entries: number;
  stale: number;
  bytes: number;
  deadEntries: number;
  deadBytes: number;
}

/** Adds up what a scan finds. */
export class Census {
  readonly total = emptyTally();
  readonly filters = new Set<string>();
  leases = 0;
  private readonly byPrefix = new Map<string | null, Tally>();

  /** The largest first. `null` stands for keys without a prefix, and for the prefixes that there was no room for. */
  get prefixes(): ({ prefix: string | null } & Tally)[] {
    const all = Array.from(this.byPrefix, ([prefix, tally]) => ({ prefix, ...tally }));
    return all.sort((a, b) => b.bytes + b.deadBytes - (a.bytes + a.deadBytes));
  }

  add({ entries, others }: Page): void {
    for (const role of others) {
      if (role.kind === 'filter') this.filters.add(role.name);
      else this.leases++;
    }
    for (const entry of entries) {
      if (entry.state !== 'unchecked') for (const tally of [this.total, this.tallyOf(entry.key)]) addTo(tally, entry);
    }
  }

  private tallyOf(key: string): Tally {
    const own = key.slice(0, key.indexOf(':') + 1);
    const prefix = own !== '' && (this.byPrefix.has(own) || this.byPrefix.size < MOST_PREFIXES) ? own : null;
    if (!this.byPrefix.has(prefix)) this.byPrefix.set(prefix, emptyTally());
    return this.byPrefix.get(prefix)!;
  }
}

function emptyTally(): Tally {
  return { entries: 0, stale: 0, bytes: 0, deadEntries: 0, deadBytes: 0 };
}

function addTo(tally: Tally, entry: Finding): void {
  tally[isLive(entry) ? 'entries' : 'deadEntries']++;
  tally[isLive(entry) ? 'bytes' : 'deadBytes'] += entry.bytes;
  if (entry.state === 'stale') tally.stale++;
}
