import { install } from './harness/install.mjs';
import { measure, measureFirstCalls } from './harness/measure.mjs';
import { overfill, weigh } from './harness/weigh.mjs';
import { replay } from './hit-ratio/replay.mjs';
import { checkLink, measureLatency, measureTraffic } from './latency/measure.mjs';
import { HIT_RATIO, readOptions, USAGE } from './options.mjs';
import { writeSection } from './report/docs.mjs';
import { tablesOf } from './report/sections.mjs';
import { detailTable, limitTable, targetTable } from './report/tables.mjs';
import { measureLargeCall, measureStampede } from './scale/measure.mjs';
import { measureSystem } from './system/measure.mjs';

/** The kinds of work that are not timed call by call. */
const MEASURES = { weigh, overfill, system: measureSystem, largeCall: measureLargeCall, stampede: measureStampede };

async function runScenario(scenario, { timing }) {
  if (scenario.work in MEASURES) return { scenario, results: await MEASURES[scenario.work](scenario, timing) };
  if (scenario.work === 'mixed') return { scenario, ...(await measureTraffic(scenario, timing)) };
  if (scenario.linkMs) return { scenario, ...(await measureLatency(scenario, timing)) };
  const run = { scenario, results: await (scenario.firstCalls ? measureFirstCalls : measure)(scenario, timing) };
  console.log(`${detailTable([run])}\n`);
  return run;
}

/** Runs a section's jobs. One that fails costs the section its place in the docs, but the others still run. */
async function runSection(section, jobs, options) {
  const runs = [];
  let sound = 0;
  for (const [index, { name, run }] of jobs.entries()) {
    console.log(`${section} ${index + 1}/${jobs.length}: ${name}`);
    try {
      runs.push(await run());
      checkLink(runs.at(-1));
      sound++;
    } catch (error) {
      console.error(`${name} failed. ${error.message}\n`);
      process.exitCode = 1;
    }
  }
  const tables = tablesOf(section, runs);
  const [command, isWhole] = [options.commandFor(section), sound === jobs.length];
  if (options.write && isWhole) await writeSection(section, tables, command, runs);
  const unwritten = options.write && !isWhole ? [`NOT WRITTEN, since a row failed. Run: ${command} --write`] : [];
  const verdicts = section === HIT_RATIO ? [] : [targetTable(runs), limitTable(runs)].filter(Boolean);
  return [`## ${section}`, ...unwritten, ...tables, ...verdicts].join('\n\n');
}

async function main(options) {
  install(import.meta.dirname);
  const jobs = [
    ...options.scenarios.map((scenario) => ({ ...scenario, run: () => runScenario(scenario, options) })),
    ...options.traceRuns.map((each) => ({
      section: HIT_RATIO,
      name: `${each.trace.name}, ${each.maxEntries} entries`,
      run: async () => ({ ...each, ...(await replay(each)) }),
    })),
  ];
  const summaries = [];
  for (const section of new Set(jobs.map((job) => job.section))) {
    const own = jobs.filter((job) => job.section === section);
    summaries.push(await runSection(section, own, options));
  }
  console.log(`\n${summaries.join('\n\n')}\n\nThis took ${(process.uptime() / 60).toFixed(1)} minutes.`);
}

try {
  const options = readOptions();
  if (options.help) console.log(USAGE);
  else await main(options);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
