// npm run differential -- [--seed N] [--requests N] [--platform express|fastify] [--app shop|warehouse] [--without NAME|all] [--verify]
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { PLATFORMS } from './app/settings.js';
import type { Urls } from './fleet/databases.js';
import { withFleet } from './fleet/fleet.js';
import { runFleet } from './fleet/run.js';
import { withServers } from './fleet/servers.js';
import { MUTATIONS, withMutant, type Mechanism } from './mutants.js';
import { withPair } from './pair.js';
import { percent, print, printExamples, progressOf } from './report.js';
import { runShop, type Outcome } from './run.js';
import { shortfalls } from './savings.js';
import { EVERYTHING } from './traffic.js';

const text = { type: 'string' } as const;
const { values } = parseArgs({
  options: { seed: text, requests: text, platform: text, app: text, without: text, verify: { type: 'boolean' } },
});

function wholeNumber(option: 'seed' | 'requests', otherwise: number): number {
  const given = values[option];
  if (given !== undefined && !/^\d+$/.test(given))
    throw new Error(`--${option} must be a whole number, not '${given}'`);
  return Number(given ?? otherwise);
}

/** The name that the option gives, or else all of them. */
function chosen<Name extends string>(option: 'platform' | 'app' | 'without', names: readonly Name[]): Name[] {
  const given = values[option] ?? 'all';
  const found = names.filter((name) => given === 'all' || given === name);
  if (found.length === 0) throw new Error(`--${option} must be ${names.join(', ')} or all, not '${given}'`);
  return found;
}

if (values.verify) process.env.VERIFY = '1';
const platforms = chosen('platform', PLATFORMS);
const apps = chosen('app', ['shop', 'warehouse']);
const mechanisms = chosen('without', Object.keys(MUTATIONS) as Mechanism[]);
const seed = wholeNumber('seed', randomInt(2 ** 31));
const requests = wholeNumber('requests', values.without ? 10_000 : 200_000);

/** Returns whether the apps agreed, with enough cached. */
async function compare(servers: Urls): Promise<boolean> {
  const share = Math.ceil(requests / platforms.length / apps.length);
  // Side by side, so that one run has the CPU while another waits for the end of a round.
  const runs = apps.flatMap((app) =>
    platforms.map(async (platform) => {
      const name = `${app} on ${platform}`;
      // Each platform gets other calls, so that the run tries twice as many.
      const plan = { seed: seed + PLATFORMS.indexOf(platform), requests: share, onProgress: progressOf(name) };
      const outcome = await (app === 'shop'
        ? withPair(platform, 'present', (pair) => runShop(pair, plan, EVERYTHING))
        : withFleet({ platform, servers }, (fleet) => runFleet(fleet, plan)));
      print(name, outcome);
      return outcome;
    }),
  );
  // If one fails, the others still need the servers.
  await Promise.allSettled(runs);
  const outcomes = await Promise.all(runs);
  const total = (count: (outcome: Outcome) => number) => outcomes.reduce((sum, each) => sum + count(each), 0);
  const sent = total(({ result }) => result.requests);
  const hitRatio = percent(total(({ savings }) => savings.hitRatio) / outcomes.length);
  const disagreements = total(({ result }) => result.disagreements);
  console.log(`Seed ${seed}: ${sent} requests, hit ratio ${hitRatio}, ${disagreements} disagreements`);
  return disagreements + total(({ savings }) => shortfalls(savings).length) === 0;
}

/** Runs the warehouse without each mechanism in turn, up to the first disagreement. Returns those that had none. */
async function unnoticed(servers: Urls): Promise<Mechanism[]> {
  const missed: Mechanism[] = [];
  for (const mechanism of mechanisms) {
    const { result } = await withMutant(mechanism, (root) =>
      withFleet({ platform: platforms[0]!, servers, root }, (fleet) => runFleet(fleet, { seed, requests }, true)),
    );
    console.log(`Without ${mechanism}: ${result.disagreements} disagreements in ${result.requests} requests`);
    printExamples(result, 1);
    // A mutant that only crashes says nothing about its mechanism.
    if (!result.examples.some(({ cached }) => cached.status < 500)) missed.push(mechanism);
  }
  if (missed.length > 0) console.log(`NOT NOTICED: ${missed.join(', ')}`);
  return missed;
}

console.log(`Seed ${seed}`);
const passed = await withServers(async (servers) => {
  if (values.without === undefined) return compare(servers);
  const missed = await unnoticed(servers);
  // One mutant fails as any run with a disagreement does. `all` is a check of the test itself.
  return values.without === 'all' ? missed.length === 0 : missed.length > 0;
});
process.exitCode = passed ? 0 : 1;
