import { startCluster, startSingle } from '../../build/test/support/topologies.js';

/** Calls `work` with a new, empty Redis of the kind that the scenario names, and stops it afterwards. */
export async function withRedis({ topology }, work) {
  const redis = await { single: startSingle, cluster: startCluster, none: () => undefined }[topology]();
  try {
    return await work(redis);
  } finally {
    await redis?.stop();
  }
}

/** Totals over the servers. Commands include those that scripts run, and leave out the ones sent from here. */
export async function redisUsage(redis) {
  const info = (await redis.onPrimaries('INFO', 'all')).join('\n');
  const sum = (name) =>
    [...info.matchAll(new RegExp(`^${name}[:=]([\\d.]+)`, 'gm'))].reduce((total, match) => total + Number(match[1]), 0);
  return {
    redisCpuUs: 1e6 * sum('used_cpu_(?:user|sys)'),
    commands: sum('cmdstat_(?!info|role)[^:]+:calls'),
    redisBytes: sum('used_memory') - sum('mem_clients_normal'),
  };
}
