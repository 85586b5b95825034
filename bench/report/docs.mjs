import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { arch, availableParallelism, cpus, totalmem, type } from 'node:os';
import { format, resolveConfig } from 'prettier';
import { findRedisBinary } from '../../build/tools/redis/redis-binary.js';
import { drawChart } from './chart.mjs';
import { targetsOf } from './figures.mjs';

const PAGE = 'docs/performance.md';
const CHART = 'performance.svg';

async function describeMachine() {
  const banner = execFileSync(await findRedisBinary(), ['--version']).toString();
  const [, server, version] = /^(\w+).*? v=(\S+)/.exec(banner);
  const model = [cpus()[0].model, arch()].filter((part) => part !== 'unknown').join(', ');
  const hardware = `${availableParallelism()} cores (${model}), ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${hardware}, ${type()}, Node ${process.versions.node}, ${server} ${version}`;
}

/** Replaces the figures between a section's markers in the page. The targets' section also gets its chart. */
export async function writeSection(section, tables, command, runs) {
  const parts = [...tables, `Measured by \`${command}\` on ${await describeMachine()}.`];
  if (section === 'targets') {
    writeFileSync(`docs/${CHART}`, drawChart(targetsOf(runs)));
    parts.unshift(`![CPU time per call, ours beside each peer's](${CHART})`);
  }
  const [start, end] = [`<!-- bench:${section} -->`, `<!-- /bench:${section} -->`];
  const page = readFileSync(PAGE, 'utf8');
  if (!page.includes(start) || !page.includes(end)) throw new Error(`${PAGE} lacks ${start} or ${end}`);
  const text = [page.slice(0, page.indexOf(start)) + start, ...parts, page.slice(page.indexOf(end))].join('\n\n');
  writeFileSync(PAGE, await format(text, { ...(await resolveConfig(PAGE)), filepath: PAGE }));
}
