import { setTimeout as sleep } from 'node:timers/promises';
import { connectCallers } from './http-load.mjs';
import { saveProfile } from './profile.mjs';
import { redisUsage, withRedis } from './redis.mjs';
import { withSubjects } from './subject-process.mjs';
import { SUBJECTS } from '../subjects/index.mjs';

/** Time for what a round left behind, such as messages to other instances, to be paid for within it. */
const SETTLE_MS = 10;
/** A round of first calls takes seconds, so there are few. */
const MAX_NEW_PROCESSES = 3;

/** A subject's instances. The first makes the calls, and the CPU time of all of them counts. */
async function startContender(subject, scenario, start) {
  const instances = await Promise.all(Array.from({ length: scenario.instances }, () => start(subject)));
  const [first] = instances;
  const contender = { subject, instances, rounds: [] };
  if (scenario.work === 'route') {
    const loadsPerCall = scenario.cold || scenario.path === 'plain' || subject === 'no cache (route)' ? 1 : 0;
    const request = await connectCallers(first.port, scenario);
    await request('products', 20);
    return { ...contender, loadsPerCall, drive: (ms) => request(scenario.path, ms) };
  }
  return { ...contender, loadsPerCall: await first.ask('prepare'), drive: (ms) => first.ask('drive', ms) };
}

/** Code is compiled after so many calls, not after so much time. Slow calls warm up sooner, hence the cap. */
async function warmUp(contender, { warmUpCalls, maxWarmUpRounds }, ms) {
  for (let round = 0, calls = 0; round < maxWarmUpRounds && (round < 2 || calls < warmUpCalls); round++) {
    calls += (await contender.drive(ms)).calls;
  }
}

async function totals({ instances }, redis) {
  const usages = await Promise.all(instances.map((instance) => instance.ask('usage')));
  const sum = (field) => usages.reduce((total, usage) => total + usage[field], 0);
  return { cpuUs: sum('cpuUs'), loads: sum('loads'), outages: sum('outages'), ...(redis && (await redisUsage(redis))) };
}

async function runRound(contender, redis, ms) {
  const before = await totals(contender, redis);
  const startedAt = performance.now();
  const { calls, ...figures } = await contender.drive(ms);
  const perSecond = (1000 * calls) / (performance.now() - startedAt);
  await sleep(SETTLE_MS);
  const after = await totals(contender, redis);
  if (after.outages > 0) throw new Error(`${contender.subject} lost Redis in a round: is the machine busy?`);
  const perCall = (field) => (after[field] - before[field]) / calls;
  if (perCall('loads') !== contender.loadsPerCall) {
    throw new Error(`${contender.subject} made ${perCall('loads')} loads a call, not ${contender.loadsPerCall}`);
  }
  return {
    cpuUs: perCall('cpuUs'),
    perSecond,
    ...figures,
    redisCpuUs: perCall('redisCpuUs'),
    commands: perCall('commands'),
  };
}

/** Times the subjects, which take turns, starting with another one each round. Resolves to each subject's rounds. */
export function timeSubjects(scenario, redis, { rounds, ms, profile }) {
  return withSubjects(scenario, async (start) => {
    const contenders = [];
    for (const subject of scenario.subjects) contenders.push(await startContender(subject, scenario, start));
    for (const contender of contenders) await warmUp(contender, scenario, ms);

    const profiled = profile ? contenders.find(({ subject }) => SUBJECTS[subject].ours)?.instances[0] : undefined;
    await profiled?.ask('startProfile');
    const callsRedis = scenario.callers !== undefined && scenario.work !== 'route';
    for (let round = 0; round < rounds; round++) {
      for (let turn = 0; turn < contenders.length; turn++) {
        const contender = contenders[(round + turn) % contenders.length];
        contender.rounds.push(await runRound(contender, callsRedis ? redis : undefined, ms));
      }
    }
    if (profiled) saveProfile(scenario.name, await profiled.ask('stopProfile'));
    return Object.fromEntries(contenders.map(({ subject, rounds }) => [subject, rounds]));
  });
}

/** Times a scenario on a Redis of its own. */
export function measure(scenario, timing) {
  return withRedis(scenario, (redis) => timeSubjects({ ...scenario, address: redis?.address }, redis, timing));
}

/** Times the first calls of new processes, one for each round, on keys that are already in Redis. */
export function measureFirstCalls(scenario, { rounds }) {
  return withRedis(scenario, (redis) =>
    withSubjects({ ...scenario, address: redis.address }, async (start) => {
      const results = Object.fromEntries(scenario.subjects.map((subject) => [subject, []]));
      for (const subject of scenario.subjects) {
        const seeder = await start(subject);
        await seeder.ask('prepare');
        await seeder.stop();
      }
      for (let round = 0; round < Math.min(rounds, MAX_NEW_PROCESSES); round++) {
        for (const subject of scenario.subjects) {
          const child = await start(subject);
          const contender = { subject, instances: [child], loadsPerCall: 0, drive: () => child.ask('driveFirst') };
          results[subject].push(await runRound(contender, redis));
          await child.stop();
        }
      }
      return results;
    }),
  );
}
