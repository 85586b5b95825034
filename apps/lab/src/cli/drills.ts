import { parseArgs } from 'node:util';
import { DRILLS } from '../drills/catalogue.js';
import { compare, type Row } from '../drills/drill.js';
import { MEASUREMENTS } from '../drills/measurements.js';
import { runProgram } from '../program.js';
import { Lab } from '../rig/lab.js';
import { conclude, markdownTable, status } from './output.js';

const INSTANCES = 4;

runProgram(async (onExit) => {
  const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
  const size = values.quick ? 'quick' : 'full';
  const names = [...DRILLS, ...MEASUREMENTS].map(({ name }) => name);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Error(`There is no drill "${unknown}". Choose from: ${names.join(', ')}.`);
  const chosen = ({ name }: { name: string }): boolean => positionals.length === 0 || positionals.includes(name);

  const missed: string[] = [];
  const print = (title: string, description: string, rows: Row[]): void => {
    const twoSided = rows.some(({ unguarded }) => unguarded !== '');
    const lines = rows.map(({ figure, unguarded, guarded, target }) => {
      if (target && !target.met) missed.push(`${title}: ${figure} was ${guarded}; the target is ${target.text}`);
      const verdict = target ? `${target.text}${target.met ? '' : ' (missed)'}` : '';
      return [figure, ...(twoSided ? [unguarded] : []), guarded, verdict];
    });
    const header = ['Figure', ...(twoSided ? ['Unguarded', 'Guarded'] : ['Measured']), 'Target'];
    status('');
    console.log(`### ${title}\n\n${description}\n\n${markdownTable(header, lines)}\n`);
  };

  if (DRILLS.some(chosen)) {
    status(`Starting PostgreSQL, Redis and ${INSTANCES} instances`);
    const lab = new Lab();
    onExit(() => lab.stop());
    const rig = await lab.addRig(INSTANCES);
    // One side after the other, so that neither slows the other.
    for (const drill of DRILLS.filter(chosen)) {
      status(`${drill.title}: unguarded`);
      const unguarded = await drill.run(rig, false, size);
      status(`${drill.title}: guarded`);
      const guarded = await drill.run(rig, true, size);
      print(drill.title, drill.describe(size), compare(unguarded, guarded, drill.targets(size)));
    }
    await lab.stop();
  }

  for (const measurement of MEASUREMENTS.filter(chosen)) {
    status(measurement.title);
    print(measurement.title, measurement.describe(size), await measurement.run(size, onExit));
  }
  return conclude(missed);
});
