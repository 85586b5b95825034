import { entriesOf, overlap, type History, type Load, type Read, type Write } from './history.js';
import { kindOf } from './rows.js';
import { Timeline } from './timeline.js';

/** The default `maxWait`, which no call should come near when loaders take milliseconds. */
const LONGEST_CALL_MS = 10_000;
/** How far an invalidation may lie from two loads and still be what set off the second. */
const RELOAD_SLACK_MS = 1000;

/** A broken promise. */
export interface Violation {
  promise: string;
  at: number;
  detail: string;
}

/** From `since` on, an instance must not answer with a version older than the write's. */
interface Duty {
  promise: string;
  since: number;
  write: Write;
  /** Set where the duty holds only for some reads. */
  appliesTo?: (read: Read) => boolean;
}

/** Every promise that the history breaks, in order of time. */
export function findViolations(history: History): Violation[] {
  const timeline = new Timeline(history);
  return [...staleReads(history, timeline), ...doubledLoads(history, timeline), ...failedCalls(history)].sort(
    (a, b) => a.at - b.at,
  );
}

function* staleReads(history: History, timeline: Timeline): Iterable<Violation> {
  // After `expire` the old value may still be served.
  const writes = entriesOf(history, 'write').filter(({ method, end }) => method !== 'expire' && end < Infinity);
  const byRow = groupBy(
    writes.flatMap((write) => write.versions.map(([row, version]) => ({ row, version, write }))),
    ({ row }) => row,
  );
  const heard = groupBy(entriesOf(history, 'heard'), ({ instance, id }) => `${instance} ${id}`);

  function* dutiesOf(instance: number, write: Write): Iterable<Duty> {
    if (instance === write.instance) return yield { promise: 'it holds here at once', since: write.end, write };
    const durable = timeline.isDurable(write);
    const message = heard.get(`${instance} ${write.id}`)?.[0];
    if (message) yield { promise: 'others follow as the message arrives', since: message.at, write };
    if (durable) {
      const appliesTo = (read: Read) => kindOf(read.row) === 'unremembered' && timeline.isConnected(instance, read);
      yield { promise: 'others follow at once with memory: false', since: write.end, write, appliesTo };
    }
    const since = timeline.recoveredAt(durable ? [instance] : [instance, write.instance], write.end);
    // A queued invalidation dies with its process.
    if (durable || since < history.lives[write.instance]!.end)
      yield { promise: 'others follow within 3 s', since, write };
  }

  for (const read of entriesOf(history, 'read')) {
    const newer = writesNewerThan(byRow.get(read.row) ?? [], read);
    const broken = newer
      .flatMap((write) => [...dutiesOf(read.instance, write)])
      .find(({ since, appliesTo }) => since < read.start && (appliesTo?.(read) ?? true));
    if (!broken) continue;
    const { method, instance, end, propagated } = broken.write;
    const detail =
      `instance ${read.instance} read version ${read.version} of ${kindOf(read.row)} row ${read.row}, ` +
      `${(read.start - end).toFixed(1)} ms after instance ${instance}'s ${method} (propagated: ${propagated})`;
    yield { promise: `An invalidation sticks: ${broken.promise}`, at: read.start, detail };
  }
}

/** Of a row's writes, which are in order of version, those begun before the read that make its answer old. */
function writesNewerThan(changes: { version: number; write: Write }[], read: Read): Write[] {
  let [low, high] = [0, changes.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (changes[middle]!.version > (read.version ?? Infinity)) high = middle;
    else low = middle + 1;
  }
  const writes = [];
  while (changes[low] && changes[low]!.write.start < read.start) writes.push(changes[low++]!.write);
  return writes;
}

function* doubledLoads(history: History, timeline: Timeline): Iterable<Violation> {
  const writes = entriesOf(history, 'write');
  const isExcused = (first: Load, second: Load): boolean => {
    const span = { start: first.start - RELOAD_SLACK_MS, end: second.start };
    if (!timeline.isQuiet(span)) return true;
    return writes.some((write) => overlap(write, span) && write.versions.some(([row]) => row === first.row));
  };
  for (const loads of groupBy(entriesOf(history, 'load'), ({ row, tenant }) => `${row} ${tenant}`).values()) {
    loads.sort((a, b) => a.start - b.start);
    for (const [index, second] of loads.entries()) {
      const first = loads[index - 1];
      if (!first || !overlap(first, second) || isExcused(first, second)) continue;
      const detail = `instances ${first.instance} and ${second.instance} both loaded ${kindOf(first.row)} row ${first.row}`;
      yield { promise: 'One load', at: second.start, detail };
    }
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

function groupBy<Item, Key>(items: Item[], keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
