import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { arch, availableParallelism, cpus, totalmem, type } from 'node:os';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { findPostgresBinaries } from '../../build/tools/postgres/postgres-binaries.js';
import { findRedisBinary } from '../../build/tools/redis/redis-binary.js';
import { drawChart } from './chart.mjs';
import { targetsOf } from './figures.mjs';

const IN_THE_MANUAL = ['targets', 'system'];
const CHART = 'performance.svg';

async function describeMachine(section) {
  const banner = execFileSync(await findRedisBinary(), ['--version']).toString();
  const [, server, version] = /^(\w+).*? v=(\S+)/.exec(banner);
  const model = [cpus()[0].model, arch()].filter((part) => part !== 'unknown').join(', ');
  const hardware = `${availableParallelism()} cores (${model}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const machine = `${hardware}, ${type()}, Node ${process.versions.node}, ${server} ${version}`;
  if (section !== 'system') return machine;
  const postgres = execFileSync(join((await findPostgresBinaries()).folder, 'postgres'), ['--version']).toString();
  return `${machine}, PostgreSQL ${/\d[\d.]*/.exec(postgres)[0]}`;
}

/** Replaces the figures between a section's markers in its page. The targets' section also gets its chart. */
export async function writeSection(section, tables, command, runs) {
  const parts = [...tables, `Measured by \`${command}\` on ${await describeMachine(section)}.`];
  if (section === 'targets') {
    writeFileSync(`docs/${CHART}`, drawChart(targetsOf(runs)));
    parts.unshift(`![CPU time per call, ours beside each peer's](${CHART})`);
  }
  const [start, end] = [`<!-- bench:${section} -->`, `<!-- /bench:${section} -->`];
  const path = IN_THE_MANUAL.includes(section) ? 'docs/performance.md' : 'bench/results.md';
  const page = readFileSync(path, 'utf8');
  if (!page.includes(start) || !page.includes(end)) throw new Error(`${path} lacks ${start} or ${end}`);
  const text = [page.slice(0, page.indexOf(start)) + start, ...parts, page.slice(page.indexOf(end))].join('\n\n');
  writeFileSync(path, await format(text, { ...(await resolveConfig(path)), filepath: path }));
}
