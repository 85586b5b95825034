import { groupBy } from './group-by.js';
import { entriesOf, overlap, type History, type Load, type Violation } from './history.js';
import { dependenciesOf, nameOf } from './items.js';
import { PAGES } from './pages.js';
import type { Timeline } from './timeline.js';

/** How far an invalidation or a failure may lie from two loads and still be what set off the second. */
const RELOAD_SLACK_MS = 1000;

/** Two loads of one entry at once, with no fault, invalidation or failed load to explain the second. */
export function* doubledLoads(history: History, timeline: Timeline): Iterable<Violation> {
  const writes = entriesOf(history, 'write');

  function isExcused(first: Load, second: Load, loads: Load[]): boolean {
    // A load whose result is not stored wakes all that waited for it, and each then loads for itself.
    const awaited = loads.filter(({ end }) => first.start - RELOAD_SLACK_MS <= end && end <= second.start);
    if (awaited.some(({ failed }) => failed)) return true;
    const start = Math.min(first.start, ...awaited.map((load) => load.start));
    const span = { start: start - RELOAD_SLACK_MS, end: second.start };
    if (!timeline.isQuiet(span)) return true;
    const rows = dependenciesOf(first.item);
    return writes.some((write) => overlap(write, span) && write.versions.some(([row]) => rows.includes(row)));
  }

  // A page that was built from a stale value is not stored either, and its loader cannot tell.
  const judged = entriesOf(history, 'load').filter(({ item }) => PAGES.get(item)?.kind !== 'fallible');
  for (const loads of groupBy(judged, ({ item, tenant }) => `${item} ${tenant}`).values()) {
    loads.sort((a, b) => a.start - b.start);
    for (const [index, second] of loads.entries()) {
      const first = loads[index - 1];
      if (!first || !overlap(first, second) || isExcused(first, second, loads)) continue;
      const detail = `instances ${first.instance} and ${second.instance} both loaded ${nameOf(first.item)}`;
      yield { promise: 'One load', at: second.start, detail };
    }
  }
}
