import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { RedisProxy } from '../../build/test/support/proxy.js';
import { startSingle } from '../../build/test/support/topologies.js';
import { install } from '../harness/install.mjs';
import { withSubjects } from '../harness/subject-process.mjs';
import { table } from '../report/markdown.mjs';
import { EXPERIMENTS } from './experiments.mjs';

const CACHES = [
  ...['ours', 'cache-manager', 'CacheInterceptor (Redis)', 'bentocache'],
  ...['cacheable', 'layered-loader', 'async-cache-dedupe'],
];
const USAGE = `npm run bench:behaviour -- [names] [--only <cache>]

Names: ${Object.keys(EXPERIMENTS).join(', ')}
Caches: ${CACHES.join(', ')}`;
// The caches' complaints about the faults would bury the findings.
const SETTINGS = { memory: true, defaults: true, script: join(import.meta.dirname, 'instance.mjs'), silent: true };

/** Gives a cache its own Redis and two instances, and notes in `started` what must be stopped. */
async function setUp(cache, start, started) {
  const redis = await startSingle();
  started.push(redis);
  const link = await RedisProxy.start(redis);
  started.push(link);
  const [a, b] = await Promise.all([redis, link].map(({ address }) => start(cache, { address })));
  await Promise.all([a.ask('read', 'warm-a'), b.ask('read', 'warm-b')]);
  return { a, b, link, server: redis.servers[0] };
}

/** Runs an experiment on all caches at once, since it mostly waits. One that breaks down is not a finding. */
async function findings({ run }, caches) {
  const started = [];
  const broke = (error) => {
    process.exitCode = 1;
    return `NO FINDING: ${error.message.split('\n')[0]}`;
  };
  try {
    return await withSubjects(SETTINGS, async (start) => {
      const setUps = [];
      for (const cache of caches) setUps.push(await setUp(cache, start, started));
      return Promise.all(setUps.map(async (each, index) => [caches[index], await run(each).catch(broke)]));
    });
  } finally {
    await Promise.all(started.map((each) => each.stop()));
  }
}

async function main() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { only: { type: 'string', default: '' } },
  });
  const names = positionals.length > 0 ? positionals : Object.keys(EXPERIMENTS);
  const caches = CACHES.filter((cache) => cache.startsWith(values.only));
  if (caches.length === 0 || !names.every((name) => Object.hasOwn(EXPERIMENTS, name))) throw new Error(USAGE);
  install(join(import.meta.dirname, '..'));
  for (const experiment of names.map((name) => EXPERIMENTS[name])) {
    console.log(`## ${experiment.title}\n\n${table(['Cache', 'Found'], await findings(experiment, caches), 2)}\n`);
  }
}

await main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
