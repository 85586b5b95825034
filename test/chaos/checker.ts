import { avalanches } from './costs.js';
import { doubledLoads } from './doubled-loads.js';
import { entriesOf, type History, type Violation } from './history.js';
import { nameOf } from './items.js';
import { staleReads } from './stale-reads.js';
import { Timeline } from './timeline.js';

/** The default `maxWait`, which no call should come near when loaders take milliseconds. */
const LONGEST_CALL_MS = 10_000;

/** Every promise that the history breaks, in order of time. */
export function findViolations(history: History): Violation[] {
  const timeline = new Timeline(history);
  return [
    ...staleReads(history, timeline),
    ...doubledLoads(history, timeline),
    ...unisolatedReads(history),
    ...failedCalls(history),
    ...avalanches(history),
  ].sort((a, b) => a.at - b.at);
}

/** A read inside a transaction must get what its own loader gave, and no other read may. */
function* unisolatedReads(history: History): Iterable<Violation> {
  for (const { instance, item, versions, transaction, uncommittedIn, start } of entriesOf(history, 'read')) {
    if (versions.length === 0 || uncommittedIn === transaction) continue;
    const promise = uncommittedIn
      ? 'Nobody else sees an uncommitted value'
      : 'Reads in a transaction go to their loaders';
    yield { promise, at: start, detail: `instance ${instance} read ${nameOf(item)}` };
  }
}

function* failedCalls(history: History): Iterable<Violation> {
  const promise = 'Every call gets its own answer, with or without Redis';
  for (const entry of history.entries) {
    if (entry.type === 'failure')
      yield { promise, at: entry.at, detail: `instance ${entry.instance}: ${entry.message}` };
    if (entry.type !== 'read' && entry.type !== 'write') continue;
    const tookMs = Math.min(entry.end, history.lives[entry.instance]!.end) - entry.start;
    if (tookMs < LONGEST_CALL_MS) continue;
    yield {
      promise,
      at: entry.start,
      detail: `instance ${entry.instance}: a ${entry.type} took ${tookMs.toFixed(0)} ms`,
    };
  }
}
