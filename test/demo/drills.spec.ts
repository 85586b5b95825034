import { readFileSync } from 'node:fs';
import { describe, expect, it, jest } from '@jest/globals';
import { conclude } from '../../apps/lab/src/cli/output.js';
import { DRILLS } from '../../apps/lab/src/drills/catalogue.js';
import { atMost, compare, exactly, unlessSlow } from '../../apps/lab/src/drills/drill.js';
import { explainMisses } from '../../apps/lab/src/drills/misses.js';
import { staleForMs } from '../../apps/lab/src/drills/sql-edits.js';
import { peakPerSecond, percentile } from '../../apps/lab/src/rig/statistics.js';
import { run } from './demo-process.js';

const cells = (output: string, label: string) =>
  output
    .split('\n')
    .map((line) =>
      line
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    )
    .find(([first]) => first === label);

describe('npm run stampede', () => {
  it('finds a query for each uncached request, and one in all for each strategy', async () => {
    const stampede = run('cli/stampede', ['--quick']);
    const code = await stampede.closed;
    expect(cells(stampede.output, 'uncached')?.slice(1, 3)).toEqual(['3,000', '0']);
    expect(cells(stampede.output, 'mutex, cold')?.slice(1, 3)).toEqual(['1', '0']);
    expect(cells(stampede.output, 'logical, expiry in mid-run')?.slice(1, 4)).toEqual(['1', '0', '0']);
    expect(code).toBe(0);
  }, 180_000);
});

describe('npm run drills', () => {
  it('runs the drills that are named, guarded beside unguarded', async () => {
    const drills = run('cli/drills', ['--quick', 'cold-start', 'memory']);
    const code = await drills.closed;
    expect(drills.output.match(/^### .*/gm)).toEqual(['### Cold start', '### Distinct keys', '### Summary']);
    expect(cells(drills.output, 'Cold start')).toEqual(['Cold start', 'Queries for products', '80', '20', '20']);
    expect(cells(drills.output, 'Queries for products')).toEqual(['Queries for products', '80', '20', '20']);
    expect(code).toBe(0);
  }, 180_000);

  it('describes and sums up each drill as docs/demo.md does', () => {
    const page = readFileSync('docs/demo.md', 'utf8').replace(/\s+/g, ' ');
    const parts = DRILLS.flatMap(({ title, describe, headline }) => [
      `**${title}.** ${describe('full')}`,
      ...headline.map((figure) => `| ${title} | ${figure} |`),
    ]);
    expect(parts.filter((part) => !page.includes(part))).toEqual([]);
  });

  it('calls an answer stale from the first commit that it missed, if that had ended before the read began', () => {
    const commits = [
      { id: 1, price: 11, at: 100 },
      { id: 2, price: 99, at: 150 },
      { id: 1, price: 12, at: 200 },
    ];
    const read = (price: number, at: number) => staleForMs({ id: 1, price, at }, commits);
    expect([read(10, 99), read(11, 99), read(11, 199), read(12, 500)]).toEqual(Array(4).fill(undefined));
    expect([read(10, 101), read(10, 500), read(11, 500)]).toEqual([1, 400, 300]);
  });

  it('blames the machine only if it was busy, and that accounts for every miss', () => {
    const targets = { late: unlessSlow(exactly(0), 'it is late'), wrong: exactly(0) };
    const busy = (late: number, wrong: number, share: number) =>
      explainMisses(compare({}, { late, wrong }, targets), share)?.busy;
    expect([busy(0, 0, 1), busy(1, 0, 1), busy(1, 0, 0.3), busy(1, 1, 1)]).toEqual([undefined, true, false, false]);
  });

  it('lists the drills when given an unknown one', async () => {
    const drills = run('cli/drills', ['stampeed']);
    expect([await drills.closed, drills.output]).toEqual([1, expect.stringContaining('Choose from: stampede, ')]);
  });

  it('judges the guarded figures alone', () => {
    const rows = compare({ a: 9000, b: 0, c: 1 }, { a: 100, b: 1, c: 2 }, { a: atMost(100), b: exactly(0) });
    expect(rows).toEqual([
      { figure: 'a', unguarded: '9,000', guarded: '100', target: { text: 'at most 100', met: true } },
      { figure: 'b', unguarded: '0', guarded: '1', target: { text: '0', met: false } },
      { figure: 'c', unguarded: '1', guarded: '2' },
    ]);
  });

  it('exits with 1 when a target is missed, and names it', () => {
    const log = jest.spyOn(console, 'log').mockImplementation(() => undefined);
    const error = jest.spyOn(console, 'error').mockImplementation(() => undefined);
    expect([conclude([]), conclude(['too many queries'])]).toEqual([0, 1]);
    expect(error).toHaveBeenLastCalledWith('MISSED: too many queries');
    expect(log).toHaveBeenLastCalledWith(expect.stringMatching(/^Measured on /));
    error.mockRestore();
    log.mockRestore();
  });

  it('finds a peak that straddles two whole seconds', () => {
    expect(peakPerSecond([1100, 0, 900, 950, 1050, 1900, 5000])).toBe(4);
    expect(peakPerSecond([])).toBe(0);
  });

  it('takes percentiles in numeric order', () => {
    expect([0.5, 0.99].map((fraction) => percentile([100, 9, 20, 3], fraction))).toEqual([9, 100]);
  });
});
