// npm run chaos -- [--seed N] [--operations N] [--topology single|sentinel|cluster] [--without MECHANISM] [--verify]
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { findViolations } from './checker.js';
import { costsOf } from './costs.js';
import { entriesOf, type History, type Violation } from './history.js';
import { MUTATIONS, withWorker } from './mutants.js';
import { runChaos, TOPOLOGIES } from './run.js';

const EXAMPLES = 3;

const text = { type: 'string' } as const;
const { values } = parseArgs({
  options: { seed: text, operations: text, topology: text, without: text, verify: { type: 'boolean' } },
});

function wholeNumber(option: 'seed' | 'operations', otherwise: number): number {
  const given = values[option];
  if (given !== undefined && !/^\d+$/.test(given))
    throw new Error(`--${option} must be a whole number, not '${given}'`);
  return Number(given ?? otherwise);
}

function choice<Name extends string>(option: 'topology' | 'without', choices: Record<Name, unknown>): Name | undefined {
  const given = values[option];
  if (given === undefined || Object.hasOwn(choices, given)) return given as Name | undefined;
  throw new Error(`--${option} must be one of ${Object.keys(choices).join(', ')}, not '${given}'`);
}

function print(history: History, violations: Violation[]): void {
  const seconds = (at: number) => `${((at - history.lives[0]!.start) / 1000).toFixed(2)} s`;
  for (const name of new Set(history.faults.map((fault) => fault.name).sort())) {
    console.log(`  ${history.faults.filter((fault) => fault.name === name).length} x ${name}`);
  }
  for (const { name, extraLoads, noise, reads, losesEntries } of costsOf(history)) {
    const note = losesEntries ? ' (no limit, since entries were lost)' : '';
    console.log(`  ${name}: ${extraLoads} ± ${noise} extra loads for ${reads} reads inside${note}`);
  }
  if (history.verifies) console.log(`  verify found ${entriesOf(history, 'alarm').length} stale entries`);
  for (const promise of new Set(violations.map((violation) => violation.promise))) {
    const broken = violations.filter((violation) => violation.promise === promise);
    console.log(`  BROKEN ${broken.length} x ${promise}`);
    for (const { at, detail } of broken.slice(0, EXAMPLES)) {
      const fault = history.faults.findLast(({ start }) => start <= at);
      const context =
        fault && `${fault.name} (${fault.cutsOff ?? '-'}), ${seconds(fault.start)} to ${seconds(fault.end)}`;
      console.log(`    at ${seconds(at)}: ${detail}; last fault: ${context ?? 'none'}`);
    }
  }
}

const seed = wholeNumber('seed', randomInt(2 ** 31));
const without = choice('without', MUTATIONS);
const only = choice('topology', TOPOLOGIES);
const topologies = only ? [only] : (Object.keys(TOPOLOGIES) as (keyof typeof TOPOLOGIES)[]);
const operations = wholeNumber('operations', 1_000_000) / topologies.length;

console.log(`Seed ${seed}${without ? `, without the ${without}` : ''}`);
const totals = { operations: 0, faults: 0, violations: 0 };
for (const topology of topologies) {
  console.log(`${topology}:`);
  const history = await withWorker(without, (program) =>
    runChaos({
      topology,
      program,
      seed,
      operations,
      instances: 4,
      measure: !without && !values.verify,
      verifies: values.verify,
    }),
  );
  const violations = findViolations(history);
  print(history, violations);
  totals.operations += history.operations;
  totals.faults += history.faults.length;
  totals.violations += violations.length;
}
console.log(`Seed ${seed}: ${totals.operations} operations, ${totals.faults} faults, ${totals.violations} violations`);
process.exitCode = totals.violations > 0 ? 1 : 0;
