import type { Topology } from '../support/topologies.js';
import type { Fault } from './history.js';
import type { Instances } from './instances.js';
import type { Random } from './random.js';

/** What faults act on. */
export interface Stage {
  topology: Topology;
  instances: Instances;
  random: Random;
}

/** Does harm and mends it. Gives what the checker must know; the fault ends with the call unless it says otherwise. */
export type Inflict = (stage: Stage) => Promise<Partial<Fault>>;

/** How long a fault lasts. */
export const outageMs = (random: Random): number => 300 + random.below(1500);
