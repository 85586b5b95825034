// npm run chaos:postgres -- [--seed N] [--writes N] [--bound MS] [--without MECHANISM]
import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';
import { check } from './checker.js';
import { MUTANTS, type Mechanism } from './mutants.js';
import { runHistory } from './run.js';

const text = { type: 'string' } as const;
const { values } = parseArgs({ options: { seed: text, writes: text, bound: text, without: text } });
const { without, ...numbers } = { seed: `${randomInt(2 ** 31)}`, writes: '100000', bound: '200', ...values };
for (const [name, given] of Object.entries(numbers)) {
  if (!/^\d+$/.test(given)) throw new Error(`--${name} must be a whole number, not '${given}'`);
}
if (without !== undefined && !Object.hasOwn(MUTANTS, without)) {
  throw new Error(`--without must be one of ${Object.keys(MUTANTS).join(', ')}, not '${without}'`);
}

console.log(`Seed ${numbers.seed}${without ? `, without the ${without}` : ''}`);
const history = await runHistory(Number(numbers.seed), Number(numbers.writes), without as Mechanism | undefined);
const { violations, stalestMs } = check(history, Number(numbers.bound));

const count = (names: string[]) =>
  [...new Set(names)]
    .sort()
    .forEach((name) => console.log(`  ${names.filter((each) => each === name).length} x ${name}`));
count(history.faults.map(({ name }) => name));
count(
  violations.map(({ promise, read }) => {
    const fault = history.faults.findLast(({ start }) => start < read.end);
    return `BROKEN: ${promise}; last fault: ${fault?.name ?? 'none'}`;
  }),
);
const committed = history.writes.filter(({ committedAt }) => committedAt < Infinity).length;
console.log(
  `${committed} writes committed, ${history.rolledBack} rolled back, ${history.reads.length} reads, ` +
    `${history.faults.length} faults, ${violations.length} violations; stalest read: ${Math.round(stalestMs)} ms`,
);
process.exitCode = violations.length > 0 ? 1 : 0;
