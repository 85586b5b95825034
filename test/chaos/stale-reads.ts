import { groupBy } from './group-by.js';
import { entriesOf, type History, type Read, type Violation, type Write } from './history.js';
import { kindOf, nameOf } from './items.js';
import { RECOVERY_MS, type Timeline } from './timeline.js';

/** From `since` on, an instance must not answer with a version older than the write's. */
interface Duty {
  promise: string;
  since: number;
  write: Write;
  /** Set where the duty holds only for some reads. */
  appliesTo?: (read: Read) => boolean;
}

/** Reads that gave an invalidated value. A read of a page counts as a read of each row that it was built from. */
export function* staleReads(history: History, timeline: Timeline): Iterable<Violation> {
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
      // By the item and not by the row: a page in L1 hears late even of rows that are not.
      const appliesTo = (read: Read) => kindOf(read.item) === 'unremembered' && timeline.isConnected(instance, read);
      yield { promise: 'others follow at once with memory: false', since: write.end, write, appliesTo };
      yield {
        promise: 'a thawed process checks before it serves',
        since: write.end + RECOVERY_MS,
        write,
        appliesTo: (read) => timeline.wasOnlyFrozen(instance, { start: write.end - RECOVERY_MS, end: read.end }),
      };
    }
    const since = timeline.recoveredAt(durable ? [instance] : [instance, write.instance], write.end);
    // A queued invalidation dies with its process.
    if (durable || since < history.lives[write.instance]!.end)
      yield { promise: 'others follow within 3 s', since, write };
  }

  for (const read of entriesOf(history, 'read')) {
    for (const [row, version] of read.versions) {
      const broken = writesNewerThan(byRow.get(row) ?? [], version, read)
        .flatMap((write) => [...dutiesOf(read.instance, write)])
        .find(({ since, appliesTo }) => since < read.start && (appliesTo?.(read) ?? true));
      if (!broken) continue;
      yield violationOf(broken, read, row, version);
      break;
    }
  }
}

function violationOf({ promise, write }: Duty, read: Read, row: number, version: number): Violation {
  const isPage = read.item !== row;
  const detail =
    `instance ${read.instance} read version ${version} of ${nameOf(row)}${isPage ? ` in ${nameOf(read.item)}` : ''}, ` +
    `${(read.start - write.end).toFixed(1)} ms after instance ${write.instance}'s ${write.method}` +
    `${write.inTransaction ? ' in a transaction' : ''} (propagated: ${write.propagated})`;
  return {
    promise: `An invalidation ${isPage ? 'reaches nested entries' : 'sticks'}: ${promise}`,
    at: read.start,
    detail,
  };
}

/** Of a row's writes, which are in order of version, those begun before the read that make its answer old. */
function writesNewerThan(changes: { version: number; write: Write }[], version: number, read: Read): Write[] {
  let [low, high] = [0, changes.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (changes[middle]!.version > version) high = middle;
    else low = middle + 1;
  }
  const writes = [];
  while (changes[low] && changes[low]!.write.start < read.start) writes.push(changes[low++]!.write);
  return writes;
}
