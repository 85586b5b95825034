import type { Random } from '../chaos/random.js';
import { noise, silence, type Noise } from './noise.js';
import { BAD_READS, READS, WRITES, type Call, type Traffic } from './traffic.js';
import { Visitor, type Kind } from './visitor.js';

const KINDS: Kind[] = ['browser', 'browser', 'browser', 'guest', 'guest', 'program'];
const LARGEST_BURST = 64;
const SCAN_LENGTH = 24;
const SHARES = { scan: 0.04, slowScan: 0.3, badId: 0.02, head: 0.08, conditional: 0.25, change: 0.1, newcomer: 0.01 };

/** One request, to be sent to both apps. */
export interface Step {
  visitor: Visitor;
  call: Call;
  noise: Noise;
  /** Whether the visitor asks if what it holds is still good. */
  conditional: boolean;
}

/**
 * Endless rounds of steps that may be sent at once: a write alone, or a burst of reads. So every answer is determined.
 * No choice depends on an answer, and a seed always gives the same rounds.
 */
export function* rounds(random: Random, traffic: Traffic): Generator<Step[]> {
  const visitors = KINDS.map((kind) => new Visitor(kind, random));
  const withBadIds = traffic.badIds
    ? traffic.reads.filter((name): name is keyof typeof BAD_READS => name in BAD_READS)
    : [];
  const happens = (event: keyof typeof SHARES) => random.fraction() < SHARES[event];
  const times = (length: number, make: () => Step) => Array.from({ length }, make);

  function step(visitor: Visitor, call: Call, conditional = false): Step {
    return { visitor, call, conditional, noise: traffic.noise ? noise(random) : silence() };
  }

  function read(path: string, visitor = random.pick(visitors)): Step {
    return step(visitor, { method: happens('head') ? 'HEAD' : 'GET', path }, happens('conditional'));
  }

  function anyRead(): Step {
    const isBad = withBadIds.length > 0 && happens('badId');
    return read(isBad ? BAD_READS[random.pick(withBadIds)](random) : READS[random.pick(traffic.reads)](random));
  }

  for (;;) {
    if (happens('change')) random.pick(visitors).change();
    if (happens('newcomer')) {
      const index = random.below(visitors.length);
      visitors[index] = new Visitor(KINDS[index]!, random);
    }
    if (withBadIds.length > 0 && happens('scan')) {
      const [name, scanner] = [random.pick(withBadIds), random.pick(visitors)];
      const scan = times(SCAN_LENGTH, () => read(BAD_READS[name](random), scanner));
      // One by one, they cannot share a load.
      yield* happens('slowScan') ? scan.map((each) => [each]) : [scan];
      yield times(4, () => read(READS[name](random)));
    }
    const burst = times(1 + random.below(LARGEST_BURST), anyRead);
    if (traffic.writes.length > 0) {
      const writer = random.pick(visitors.filter(({ kind }) => kind === 'browser'));
      const write = WRITES[random.pick(traffic.writes)](random);
      yield [step(writer, write)];
      // Several at once, so that callers who differ meet on one miss.
      burst.unshift(read(write.changes, writer), ...times(random.below(3), () => read(write.changes)));
    }
    yield burst;
  }
}
