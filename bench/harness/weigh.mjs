import { redisUsage, withRedis } from './redis.mjs';
import { withSubjects } from './subject-process.mjs';

/** Resolves to the bytes that an entry takes in each subject's heap and in Redis, as one round for each. */
export function weigh(scenario) {
  const { keys } = scenario;
  return withRedis(scenario, (redis) =>
    withSubjects({ ...scenario, address: redis.address }, async (start) => {
      const weights = {};
      for (const subject of scenario.subjects) {
        const child = await start(subject);
        // The first entries also pay for compiled code and buffers.
        await child.ask('weigh', 0, keys);
        const before = await redisUsage(redis);
        const heapBytes = (await child.ask('weigh', keys, keys)) / keys;
        const redisBytes = ((await redisUsage(redis)).redisBytes - before.redisBytes) / keys;
        weights[subject] = [{ heapBytes, redisBytes }];
      }
      return weights;
    }),
  );
}

/** Resolves to the most heap that our L1 really takes when it is offered too much, as a share of `maxBytes`. */
export async function overfill(scenario) {
  const heapBytes = await withRedis(scenario, (redis) =>
    withSubjects({ ...scenario, address: redis.address }, async (start) =>
      (await start(scenario.subjects[0])).ask('overfill'),
    ),
  );
  return { ours: [{ heapShare: heapBytes / scenario.maxBytes }] };
}
