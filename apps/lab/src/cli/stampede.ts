import { parseArgs } from 'node:util';
import { compare, exactly, REDIS_IS_LATE, shown, unlessSlow, type Target } from '../drills/drill.js';
import { explainMisses, watchCores } from '../drills/misses.js';
import { ONE_QUERY, runStampede, STAMPEDE_SIZES, type Scenario } from '../drills/stampede.js';
import { runProgram } from '../program.js';
import { Lab } from '../rig/lab.js';
import { conclude, markdownTable, progress, status } from './output.js';

const INSTANCES = 4;
const NO_WAIT = { ...ONE_QUERY, 'Requests that waited': unlessSlow(exactly(0), REDIS_IS_LATE) };
const mutex = { defaults: { strategy: 'mutex' } } as const;
const logical = { defaults: { logicalTtl: '5m' } };

const SCENARIOS: Record<string, Scenario & { wanted: Record<string, Target> }> = {
  uncached: { cache: { enabled: false }, wanted: {} },
  'mutex, cold': { cache: mutex, wanted: ONE_QUERY },
  'logical, cold': { cache: logical, wanted: ONE_QUERY },
  'refresh-ahead, cold': { cache: { defaults: { strategy: 'refresh-ahead' } }, wanted: ONE_QUERY },
  'mutex, expiry in mid-run': { cache: mutex, expiry: true, wanted: ONE_QUERY },
  'logical, expiry in mid-run': { cache: logical, expiry: true, wanted: NO_WAIT },
};

runProgram(async (onExit) => {
  const size = parseArgs({ options: { quick: { type: 'boolean' } } }).values.quick ? 'quick' : 'full';
  const { requests, connections } = STAMPEDE_SIZES[size];

  status(`Starting PostgreSQL, Redis and ${INSTANCES} instances`);
  const lab = new Lab();
  onExit(() => lab.stop());
  const rig = await lab.addRig(INSTANCES);

  let header: string[] = [];
  const rows: string[][] = [];
  const missed: string[] = [];
  for (const [name, scenario] of Object.entries(SCENARIOS)) {
    const busyShare = watchCores();
    const figures = await runStampede(rig, scenario, size, progress(name, requests));
    header = ['Strategy', ...Object.keys(figures)];
    rows.push([name, ...Object.values(figures).map(shown)]);
    const miss = explainMisses(compare({}, figures, scenario.wanted), busyShare());
    if (miss) missed.push(`${name}. ${miss.text}`);
  }

  status('');
  console.log(`${shown(requests)} requests a row, ${shown(connections)} at a time, on ${INSTANCES} instances.\n`);
  console.log(`${markdownTable(header, rows)}\n`);
  return conclude(missed);
});
