import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../support/peer.js';
import { startCluster, startSentinel, startSingle } from '../support/topologies.js';
import { BASELINE_MS } from './costs.js';
import { faultsOf, LINK_FAULTS } from './faults.js';
import type { Fault, History } from './history.js';
import { Instances } from './instances.js';
import { Random } from './random.js';
import { RECOVERY_MS } from './timeline.js';

/** Long enough after a fault for the promises to bind again, and for reads to test them. */
const CALM_MS = RECOVERY_MS + 1500;
/** Until the rate of loads has settled. */
const WARM_UP_MS = 8000;

/** The set-ups that a run can use. */
export const TOPOLOGIES = {
  single: () => startSingle({ persistent: true }),
  sentinel: () => startSentinel(),
  cluster: () => startCluster({ replicas: true, persistent: true }),
};

/** What to run. The seed fixes the faults and each worker's choices; how they interleave is up to the machine. */
export interface Plan {
  topology: keyof typeof TOPOLOGIES;
  /** The compiled worker. */
  program: string;
  seed: number;
  instances: number;
  /** Rounds of faults go on until this many operations are done; there is at least one. */
  operations: number;
  /** The faults of one round, in order. By default every fault, shuffled, and half of them with a second on top. */
  faults?: string[];
  /** Whether each fault first strikes alone, to measure its cost. Those operations are on top of `operations`. */
  measure?: boolean;
  /** Runs with `verify: 1`. */
  verifies?: boolean;
}

/** Runs workers against real Redis processes while things break, and gives what happened. */
export async function runChaos(plan: Plan): Promise<History & { operations: number }> {
  const random = new Random(plan.seed);
  const topology = await TOPOLOGIES[plan.topology]();
  const instances = new Instances(plan.program, topology, new Random(random.below(2 ** 32)), plan.verifies ? 1 : 0);
  const possible = faultsOf(topology);
  const faults: Fault[] = [];

  async function inflict(name: string, alone = false): Promise<void> {
    const start = now();
    const effect = await possible[name]!({ topology, instances, random });
    faults.push({ name, start, end: now(), alone, ...effect });
  }

  async function shuffledRound(): Promise<void> {
    for (const name of random.shuffled(Object.keys(possible))) {
      const [second, afterMs] = [random.below(2) === 0 && random.pick(LINK_FAULTS), random.below(1000)];
      await Promise.all([inflict(name), second && sleep(afterMs).then(() => inflict(second))]);
      await sleep(random.below(3) === 0 ? CALM_MS : random.below(500));
    }
  }

  async function measuredRound(): Promise<void> {
    await sleep(WARM_UP_MS);
    for (const name of plan.faults ?? Object.keys(possible)) {
      await inflict(name, true);
      await sleep(RECOVERY_MS + BASELINE_MS);
    }
  }

  try {
    await Promise.all(Array.from({ length: plan.instances }, () => instances.add()));
    if (plan.measure) await measuredRound();
    const goal = instances.operations + plan.operations;
    instances.allowClears();
    do {
      if (plan.faults) for (const name of plan.faults) await inflict(name);
      else await shuffledRound();
      await sleep(CALM_MS);
    } while (instances.operations < goal);
    return { ...(await instances.finish()), faults, verifies: plan.verifies, operations: instances.operations };
  } finally {
    await instances.killAll();
    await topology.stop();
  }
}
