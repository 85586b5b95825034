// npm run property:tracking -- [--seed N] [--changes N] [--checks N] [--lanes N] [--mutants]
import { randomInt } from 'node:crypto';
import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { PostgresServer } from '../../../tools/postgres/postgres-server.js';
import { mutants } from './mutants.js';
import { LIBRARY, QUICK, Trial } from './trial.js';

const text = { type: 'string' } as const;
const options = { seed: text, changes: text, checks: text, lanes: text, mutants: { type: 'boolean' } } as const;
const { values } = parseArgs({ options });

function wholeNumber(option: 'seed' | 'changes' | 'checks' | 'lanes', otherwise: number): number {
  const given = values[option] ?? `${otherwise}`;
  if (!/^\d+$/.test(given)) throw new Error(`--${option} must be a whole number, not '${given}'`);
  return Number(given);
}

const wanted = wholeNumber('changes', 1_000_000);
const checks = wholeNumber('checks', 2);
// Each statement meets about a hundred changes that could concern it.
const size = values.mutants ? QUICK : { rounds: 10, statements: 30, changes: Math.ceil(6000 / checks), checks };
const unnoticed = values.mutants ? await mutants() : undefined;
const lanes = wholeNumber('lanes', availableParallelism());
let seed = wholeNumber('seed', randomInt(2 ** 30));
const total = { schemas: 0, statements: 0, changes: 0, rows: 0, checks: 0, altered: 0 };
const isDone = () => total.changes >= wanted || unnoticed?.size === 0 || process.exitCode !== undefined;

async function runLane(server: PostgresServer): Promise<void> {
  while (!isDone()) {
    const own = seed++;
    const trial = await Trial.start(server, own);
    for (let round = 0; round < size.rounds && !isDone(); round++) {
      const loads = await trial.round(size);
      for (const [name, mutant] of unnoticed ?? [])
        if ((await trial.faultOf(mutant, loads)) && unnoticed!.delete(name)) console.log(`Found out: ${name}`);
      const fault = await trial.faultOf(LIBRARY, loads);
      if (fault === undefined) continue;
      console.error(`Seed ${own}: ${fault}`);
      process.exitCode = 1;
    }
    await trial.close();
    total.schemas++;
    for (const [name, count] of Object.entries(trial.counts)) total[name as keyof typeof total] += count;
    console.log(`seed ${own}, ${Math.round(performance.now() / 1000)} s: ${JSON.stringify(total)}`);
  }
}

const server = await PostgresServer.start(['full_page_writes=off', 'autovacuum=off']);
try {
  await Promise.all(Array.from({ length: lanes }, () => runLane(server)));
} finally {
  await server.stop();
}
if (unnoticed?.size) throw new Error(`These mutants went unnoticed:\n${[...unnoticed.keys()].join('\n')}`);
if (!process.exitCode) console.log(`Each of the ${total.altered} results that changed had lost a tag.`);
