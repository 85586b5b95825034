// npm run differential -- [--seed N] [--requests N] [--platform express|fastify]
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { PLATFORMS } from './app/settings.js';
import { withPair } from './pair.js';
import { runDifferential, type Result } from './run.js';
import { savingsOf, shortfalls, type Savings } from './savings.js';
import { EVERYTHING } from './traffic.js';

const EXAMPLES = 5;
const PROGRESS_EVERY = 25_000;

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { seed: text, requests: text, platform: text } });

function wholeNumber(option: 'seed' | 'requests', otherwise: number): number {
  const given = values[option];
  if (given !== undefined && !/^\d+$/.test(given))
    throw new Error(`--${option} must be a whole number, not '${given}'`);
  return Number(given ?? otherwise);
}

const percent = (share: number) => `${(share * 100).toFixed(1)}%`;

function progressOf(platform: string): (result: Result) => void {
  let next = PROGRESS_EVERY;
  return ({ requests, disagreements }) => {
    if (requests < next) return;
    console.error(`${platform}: ${next} requests in ${process.uptime().toFixed(0)} s, ${disagreements} disagreements`);
    next += PROGRESS_EVERY;
  };
}

function print(platform: string, result: Result, savings: Savings): void {
  const statuses = Object.entries(result.statuses).map(([status, count]) => `${count} x ${status}`);
  console.log(`${platform}: ${result.requests} requests (${statuses.join(', ')})`);
  console.log(`  ${result.hits} x X-Cache: HIT, ${result.notModified} x 304, ${savings.redisHits} hits in Redis`);
  for (const [name, share] of Object.entries(savings.byMethod)) console.log(`  ${percent(share).padStart(6)} ${name}`);
  const failed = result.disagreements > 0 || shortfalls(savings).length > 0;
  if (failed) for (const warning of savings.warnings) console.log(`  Logged: ${warning}`);
  for (const shortfall of shortfalls(savings)) console.log(`  TOO LITTLE CACHED: ${shortfall}`);
  for (const { at, request, cached, plain, outcome, notModified } of result.examples.slice(0, EXAMPLES)) {
    console.log(`  DISAGREES at request ${at}: ${request.trim().replaceAll('\r\n', ' | ')}`);
    console.log(
      `    cached: ${cached.status} ${cached.body} (${outcome ?? 'no X-Cache'}${notModified ? ', 304' : ''})`,
    );
    console.log(`    plain:  ${plain.status} ${plain.body}`);
  }
}

const platforms = PLATFORMS.filter((name) => name === (values.platform ?? name));
if (platforms.length === 0) throw new Error(`--platform must be ${PLATFORMS.join(' or ')}, not '${values.platform}'`);
const seed = wholeNumber('seed', randomInt(2 ** 31));
const plan = { seed, requests: Math.ceil(wholeNumber('requests', 1_000_000) / platforms.length), traffic: EVERYTHING };

console.log(`Seed ${seed}`);
const totals = { requests: 0, hitRatio: 0, disagreements: 0, shortfalls: 0 };
// Side by side, so that one pair has the CPU while the other waits for the end of a round.
await Promise.all(
  platforms.map((platform) =>
    withPair(platform, 'present', async (pair) => {
      const result = await runDifferential(pair, { ...plan, onProgress: progressOf(platform) });
      const savings = await savingsOf(pair);
      print(platform, result, savings);
      totals.requests += result.requests;
      totals.hitRatio += savings.hitRatio / platforms.length;
      totals.disagreements += result.disagreements;
      totals.shortfalls += shortfalls(savings).length;
    }),
  ),
);
const { requests, hitRatio, disagreements } = totals;
console.log(`Seed ${seed}: ${requests} requests, hit ratio ${percent(hitRatio)}, ${disagreements} disagreements`);
process.exitCode = disagreements + totals.shortfalls > 0 ? 1 : 0;
