import type { Outcome, Plan } from '../run.js';
import { Choices } from './choices.js';
import type { Fleet, Place } from './fleet.js';
import { Scenes } from './scenes.js';
import { Stage } from './stage.js';

const WEIGHTS = {
  transaction: 8,
  put: 3,
  readModifyWrite: 2,
  callerWrites: 2,
  callersJoin: 1,
  overtakenLoad: 1,
  lateSet: 1,
};
/** For each instance, the share of the run after which it restarts with the second release. */
const DEPLOYS = [0.4, 0.6];

/** Plays scenes on a fleet, with a burst of reads after each, and deploys in the middle. It closes the instances. */
export async function runFleet(fleet: Fleet, plan: Plan, stopsAtFirst = false): Promise<Outcome> {
  const [stage, choose] = [new Stage(fleet), new Choices(plan.seed)];
  const [scenes, { result }] = [new Scenes(stage, choose), stage];
  let deployed = 0;
  while (result.requests < plan.requests && !(stopsAtFirst && result.disagreements > 0)) {
    if (deployed < DEPLOYS.length && result.requests >= plan.requests * DEPLOYS[deployed]!) {
      await fleet.deploy(deployed++ as Place, 2);
      result.addEvent('restart');
    }
    const scene = choose.weighted(WEIGHTS);
    stage.scene = scene;
    await scenes[scene]();
    stage.scene = `after ${scene}`;
    await scenes.burst();
    plan.onProgress?.(result);
  }
  await stage.compareDatabases();
  return { result, savings: await fleet.finish() };
}
