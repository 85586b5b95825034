import { Subject } from 'rxjs';

/** One query as the database client saw it, whether or not it succeeded. Times are from `Date.now()`. */
export interface QueryRecord {
  text: string;
  values: readonly unknown[];
  startedAt: number;
  endedAt: number;
  /** How many of the same statement were under way on this instance once this one had started. */
  running: number;
}

/** Counts queries where they leave for the database, so that no figure rests on the cache's own word. */
export class QueryMeter {
  readonly ended = new Subject<QueryRecord>();
  total = 0;
  private readonly running = new Map<string, number>();

  async measure<T>(text: string, values: readonly unknown[], query: () => Promise<T>): Promise<T> {
    this.total++;
    const started = { text, values, startedAt: Date.now(), running: this.count(text, 1) };
    try {
      return await query();
    } finally {
      this.count(text, -1);
      this.ended.next({ ...started, endedAt: Date.now() });
    }
  }

  private count(text: string, change: number): number {
    const running = (this.running.get(text) ?? 0) + change;
    this.running.set(text, running);
    return running;
  }
}
