import { slotOfEntry } from '../support/shards.js';
import { groupBy } from './group-by.js';
import { entriesOf, overlap, type Fault, type History, type Read, type Span, type Violation } from './history.js';
import { keyOf, rowsOf } from './items.js';
import { RECOVERY_MS } from './timeline.js';

/** The calm before and after a measured fault and its recovery, which gives the fault-free rate of loads. */
export const BASELINE_MS = 2000;
const SAMPLE_MS = 250;
/** The most extra loads for each read that fell inside a fault. */
const MOST_LOADS_PER_READ = 1.5;

/** What the faults of one kind cost the database. */
export interface Cost {
  name: string;
  /** The loads during the faults and their recovery, less those that as many reads cause without a fault. */
  extraLoads: number;
  /** How far that figure strays by chance: three standard deviations, judged from the calm. */
  noise: number;
  /** The reads that fell inside the faults, on the instances and in the slots that those struck. */
  reads: number;
  /** Then the extra loads are the price of the lost entries, and have no limit. */
  losesEntries: boolean;
  at: number;
}

const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

/** The cost of each kind of fault that struck alone. */
export function costsOf(history: History): Cost[] {
  const [reads, loads] = [entriesOf(history, 'read'), entriesOf(history, 'load')];
  const begunIn = <T extends Span>(all: T[], span: Span) =>
    all.filter(({ start }) => span.start <= start && start < span.end);

  function measure(fault: Fault) {
    const window = { start: fault.start, end: fault.end + RECOVERY_MS };
    const around = { start: window.start - BASELINE_MS, end: window.end + BASELINE_MS };
    const near = { reads: begunIn(reads, around), loads: begunIn(loads, around) };
    const count = (span: Span) => ({
      reads: begunIn(near.reads, span).length,
      loads: begunIn(near.loads, span).length,
    });
    const calm = [around.start, window.end].flatMap((from) =>
      Array.from({ length: BASELINE_MS / SAMPLE_MS }, (_, step) =>
        count({ start: from + step * SAMPLE_MS, end: from + (step + 1) * SAMPLE_MS }),
      ),
    );
    const calmReads = sum(calm.map((sample) => sample.reads));
    const loadsPerRead = sum(calm.map((sample) => sample.loads)) / calmReads;
    const extraIn = (sample: { reads: number; loads: number }) => sample.loads - loadsPerRead * sample.reads;
    const during = count(window);
    const scale = during.reads / calmReads;
    // A frozen worker makes no reads, but its users would have gone on. So its rate just before counts.
    const before = { start: fault.start - BASELINE_MS, end: fault.start };
    const usual = begunIn(near.reads, before).filter(({ instance }) => instance === fault.cutsOff).length;
    const heldBack = Math.round((usual * (fault.end - fault.start)) / BASELINE_MS);
    return {
      extraLoads: extraIn(during),
      // The window strays, and so does the rate that it is compared with.
      variance: sum(calm.map((sample) => extraIn(sample) ** 2)) * (scale + scale ** 2),
      reads: fault.freezes ? heldBack : near.reads.filter((read) => fellInside(read, fault)).length,
    };
  }

  const alone = history.faults.filter((fault) => fault.alone);
  return Array.from(
    groupBy(alone, ({ name }) => name),
    ([name, faults]) => {
      const each = faults.map(measure);
      return {
        name,
        extraLoads: Math.round(sum(each.map((one) => one.extraLoads))),
        noise: Math.round(3 * Math.sqrt(sum(each.map((one) => one.variance)))),
        reads: sum(each.map((one) => one.reads)),
        losesEntries: faults.some((fault) => fault.losesEntries),
        at: faults[0]!.start,
      };
    },
  );
}

function fellInside(read: Read, fault: Fault): boolean {
  const { cutsOff, slots } = fault;
  if (!overlap(read, fault) || (typeof cutsOff === 'number' && cutsOff !== read.instance)) return false;
  // A page needs the slots of its rows too.
  return !slots || [read.item, ...rowsOf(read.item)].some((item) => slots.has(slotOfEntry(keyOf(item))));
}

/** The kinds of fault that cost more than their size. */
export function* avalanches(history: History): Iterable<Violation> {
  for (const { name, extraLoads, noise, reads, losesEntries, at } of costsOf(history)) {
    if (losesEntries || extraLoads - noise <= MOST_LOADS_PER_READ * reads) continue;
    yield { promise: 'Trouble stays its size', at, detail: `${name}: ${extraLoads} extra loads for ${reads} reads` };
  }
}
