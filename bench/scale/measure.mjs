import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Callers } from '../../build/test/processes/callers.js';
import { redisUsage, withRedis } from '../harness/redis.mjs';
import { withSubjects } from '../harness/subject-process.mjs';

/** Redis counts as quiet with fewer commands than this in so long. An idle instance sends a few. */
const [QUIET_COMMANDS, QUIET_MS] = [50, 300];
const [PROCESSES, CALLS_A_PROCESS, LOAD_MS] = [4, 12_500, 200];
const PROGRAMS = { prototype: join(import.meta.dirname, 'prototype-caller.mjs') };

/** Redis's totals, once the stores that no caller waits for have ended. */
async function usageWhenQuiet(redis) {
  const before = await redisUsage(redis);
  await sleep(QUIET_MS);
  const after = await redisUsage(redis);
  return after.commands - before.commands < QUIET_COMMANDS ? after : usageWhenQuiet(redis);
}

/** Makes one large call in a new process. */
export function measureLargeCall(scenario) {
  const script = new URL('worker.mjs', import.meta.url);
  return withRedis(scenario, (redis) =>
    withSubjects({ ...scenario, script, address: redis.address }, async (start) => {
      const child = await start('ours');
      const before = await usageWhenQuiet(redis);
      const waitMs = await child.ask('run');
      const after = await usageWhenQuiet(redis);
      const redisCpuMs = (after.redisCpuUs - before.redisCpuUs) / 1000;
      return {
        ours: [{ waitMs, redisCpuMs, commands: after.commands - before.commands, ...(await child.ask('cost')) }],
      };
    }),
  );
}

/** New processes all ask for one cold key, and then for a second. Then a loading process is killed. */
async function stampede(subject, address, round) {
  const callers = new Callers(PROCESSES, PROGRAMS[subject]);
  try {
    await callers.boot(address, { namespace: `${subject}${round}` });
    const first = await callers.stampede('first', CALLS_A_PROCESS, LOAD_MS);
    const second = await callers.stampede('second', CALLS_A_PROCESS, LOAD_MS);
    const orphan = await callers.killLeaseHolder('orphan', LOAD_MS);
    return {
      loads: Math.max(first.loads, second.loads),
      firstWait: first.lastAnswerMs / LOAD_MS,
      secondWait: second.lastAnswerMs / LOAD_MS,
      takeoverMs: orphan.takeoverMs,
      takeoverLoads: orphan.loads - 1,
    };
  } finally {
    await callers.stop();
  }
}

/** One stampede for each subject in each round. */
export function measureStampede(scenario, { rounds }) {
  return withRedis(scenario, async ({ address }) => {
    const results = Object.fromEntries(scenario.subjects.map((subject) => [subject, []]));
    for (let round = 0; round < rounds; round++) {
      for (const subject of scenario.subjects) results[subject].push(await stampede(subject, address, round));
    }
    return results;
  });
}
