import { Counter } from 'prom-client';
import type { QueryMeter } from './query-meter.js';

/** Adds the meter's count to the shop's `/metrics`. Call it once in a process. */
export function exportQueryCount(meter: QueryMeter): void {
  const queries = new Counter({
    name: 'shop_database_queries_total',
    help: 'Queries sent to the database, counted at its client.',
  });
  meter.ended.subscribe(() => queries.inc());
}
