import { parseArgs } from 'node:util';
import { DRILLS } from '../drills/catalogue.js';
import { compare, type Drill, type Row } from '../drills/drill.js';
import { MEASUREMENTS } from '../drills/measurements.js';
import { explainMisses, watchCores } from '../drills/misses.js';
import { runProgram } from '../program.js';
import { Lab } from '../rig/lab.js';
import { conclude, markdownTable, status } from './output.js';

const INSTANCES = 4;
const COLUMNS = ['Figure', 'Unguarded', 'Guarded', 'Target'];

type Described = Pick<Drill, 'title' | 'describe'>;

function cellsOf({ figure, unguarded, guarded, target }: Row): string[] {
  return [figure, unguarded, guarded, target ? `${target.text}${target.met ? '' : ' (missed)'}` : ''];
}

runProgram(async (onExit) => {
  const { values, positionals } = parseArgs({ options: { quick: { type: 'boolean' } }, allowPositionals: true });
  const size = values.quick ? 'quick' : 'full';
  const names = [...DRILLS, ...MEASUREMENTS].map(({ name }) => name);
  const unknown = positionals.find((name) => !names.includes(name));
  if (unknown !== undefined) throw new Error(`There is no drill "${unknown}". Choose from: ${names.join(', ')}.`);
  const chosen = ({ name }: { name: string }): boolean => positionals.length === 0 || positionals.includes(name);

  const missed: string[] = [];
  const summary: string[][] = [];
  const print = ({ title, describe }: Described, headline: readonly string[], rows: Row[], busyShare: number): void => {
    const miss = explainMisses(rows, busyShare);
    if (miss) missed.push(`${title}. ${miss.text}`);
    summary.push(...rows.filter(({ figure }) => headline.includes(figure)).map((row) => [title, ...cellsOf(row)]));
    status('');
    console.log(`### ${title}\n\n${describe(size)}\n\n${markdownTable(COLUMNS, rows.map(cellsOf))}\n`);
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
      const busyShare = watchCores();
      const guarded = await drill.run(rig, true, size);
      print(drill, drill.headline, compare(unguarded, guarded, drill.targets(size)), busyShare());
    }
    await lab.stop();
  }

  for (const measurement of MEASUREMENTS.filter(chosen)) {
    status(measurement.title);
    const busyShare = watchCores();
    const rows = await measurement.run(size, onExit);
    print(measurement, measurement.headline(size), rows, busyShare());
  }
  console.log(`### Summary\n\n${markdownTable(['Drill', ...COLUMNS], summary)}\n`);
  return conclude(missed);
});
