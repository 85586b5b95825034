import type { Result } from './result.js';
import type { Outcome } from './run.js';
import { shortfalls } from './savings.js';

const EXAMPLES = 5;
const PROGRESS_EVERY = 25_000;

/** A share, for a report. */
export const percent = (share: number) => `${(share * 100).toFixed(1)}%`;

const listed = (counts: Record<string, number>) =>
  Object.entries(counts)
    .sort()
    .map(([name, count]) => `${count} x ${name}`)
    .join(', ');

/** Makes a listener that says now and then how far a run is. */
export function progressOf(name: string): (result: Result) => void {
  let next = PROGRESS_EVERY;
  return ({ requests, disagreements }) => {
    if (requests < next) return;
    console.error(`${name}: ${next} requests in ${process.uptime().toFixed(0)} s, ${disagreements} disagreements`);
    next += PROGRESS_EVERY;
  };
}

/** Prints a run's first disagreements. */
export function printExamples({ examples }: Result, count = EXAMPLES): void {
  for (const { at, request, cached, plain, outcome, notModified } of examples.slice(0, count)) {
    console.log(`  DISAGREES at request ${at}: ${request.trim().replaceAll('\r\n', ' | ')}`);
    console.log(
      `    cached: ${cached.status} ${cached.body} (${outcome ?? 'no X-Cache'}${notModified ? ', 304' : ''})`,
    );
    console.log(`    plain:  ${plain.status} ${plain.body}`);
  }
}

/** Prints what a run did, saved and found. */
export function print(name: string, { result, savings }: Outcome): void {
  console.log(`${name}: ${result.requests} requests (${listed(result.statuses)})`);
  if (listed(result.events)) console.log(`  ${listed(result.events)}`);
  const { redisHits, edgeHits } = savings;
  console.log(
    `  ${result.hits} x X-Cache: HIT, ${result.notModified} x 304, ${redisHits} hits in Redis, ${edgeHits} at the edge`,
  );
  for (const [method, share] of [...Object.entries(savings.byMethod), ['of all runs saved', savings.hitRatio] as const])
    console.log(`  ${percent(share).padStart(6)} ${method}`);
  if (savings.verified > 0) console.log(`  ${savings.verified} hits verified, ${savings.staleFound} found stale`);
  const failed = result.disagreements > 0 || shortfalls(savings).length > 0;
  if (failed) for (const warning of savings.warnings) console.log(`  Logged: ${warning}`);
  for (const shortfall of shortfalls(savings)) console.log(`  TOO LITTLE CACHED: ${shortfall}`);
  printExamples(result);
}
