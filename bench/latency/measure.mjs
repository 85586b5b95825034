import { timeSubjects } from '../harness/measure.mjs';
import { saveProfile } from '../harness/profile.mjs';
import { withRedis } from '../harness/redis.mjs';
import { withSubjects } from '../harness/subject-process.mjs';
import { SUBJECTS } from '../subjects/index.mjs';
import { withLink } from './link.mjs';

/** The mixed workload has no rounds, but the options that shorten other scenarios shorten it too. */
const REQUESTS_A_ROUND_MS = 6;
const LINK_TOLERANCE = 0.15;

/** Throws if a run's link was too far from the delay that it should have had. */
export function checkLink({ scenario, roundTripMs }) {
  if (roundTripMs && Math.abs(roundTripMs / scenario.linkMs - 1) > LINK_TOLERANCE) {
    throw new Error(`Its link took ${roundTripMs.toFixed(2)} ms, not ${scenario.linkMs}: is the machine busy?`);
  }
}

/** Times one kind of call over a slow link. */
export function measureLatency(scenario, timing) {
  return withRedis(scenario, async (redis) => {
    const time = (address) => timeSubjects({ ...scenario, address }, redis, timing);
    const { result, roundTripMs } = await withLink(redis, scenario.linkMs, time);
    return { results: result, roundTripMs };
  });
}

/** Runs the mixed workload over a slow link, for one subject after the other, each on an empty Redis. */
export async function measureTraffic(scenario, { rounds, ms, profile }) {
  const requests = rounds * ms * REQUESTS_A_ROUND_MS;
  const [results, roundTrips] = [{}, []];
  for (const subject of scenario.subjects) {
    const isProfiled = profile && SUBJECTS[subject].ours;
    async function send(start) {
      const child = await start(subject);
      if (isProfiled) await child.ask('startProfile');
      const figures = await child.ask('traffic');
      if (isProfiled) saveProfile(scenario.name, await child.ask('stopProfile'));
      return figures;
    }
    const run = (address) => withSubjects({ ...scenario, address, requests }, send);
    const { result, roundTripMs } = await withRedis(scenario, (redis) => withLink(redis, scenario.linkMs, run));
    results[subject] = [result];
    roundTrips.push(roundTripMs);
  }
  return { results, requests, roundTripMs: Math.max(...roundTrips) };
}
