import { avalanches } from './costs.js';
import { doubledLoads } from './doubled-loads.js';
import { entriesOf, type History, type Violation, type Write } from './history.js';
import { nameOf, rowsOf } from './items.js';
import { staleReads } from './stale-reads.js';
import { Timeline } from './timeline.js';

/** The default `maxWait`, which no call should come near when loaders take milliseconds. */
const LONGEST_CALL_MS = 10_000;
const VERIFY_GRACE_MS = 1000;

/** Every promise that the history breaks, in order of time. */
export function findViolations(history: History): Violation[] {
  const timeline = new Timeline(history);
  return [
    ...staleReads(history, timeline),
    ...(history.verifies ? falseAlarms(history, timeline) : doubledLoads(history, timeline)),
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

/** An alarm is true only if a row had changed a second before, and the invalidation may not have arrived by then. */
function* falseAlarms(history: History, timeline: Timeline): Iterable<Violation> {
  const writes = entriesOf(history, 'write');
  for (const { instance, key, at } of entriesOf(history, 'alarm')) {
    const item = Number(key.split(':')[1]);
    const isOverdue = (write: Write): boolean => {
      if (write.start > at - VERIFY_GRACE_MS || !write.versions.some(([row]) => rowsOf(item).includes(row)))
        return false;
      const arrivedBy = timeline.isDurable(write)
        ? write.end
        : timeline.recoveredAt([write.instance, instance], write.end);
      return arrivedBy > at - VERIFY_GRACE_MS;
    };
    if (!writes.some(isOverdue))
      yield { promise: 'verify raises no false alarm', at, detail: `instance ${instance} on ${nameOf(item)}` };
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
