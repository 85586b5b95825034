import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { traceRuns } from './hit-ratio/traces.mjs';
import { SCENARIOS } from './scenarios.mjs';
import { SUBJECTS } from './subjects/index.mjs';

/** The section that replays traces, and has no scenarios. */
export const HIT_RATIO = 'hit-ratio';
const SECTIONS = [...new Set(SCENARIOS.map(({ section }) => section)), HIT_RATIO];
const DEFAULTS = { rounds: '5', ms: '200' };

/** What --help prints. */
export const USAGE = `npm run bench -- [names] [options]

Names are sections, scenarios, prefixes such as 'route-*', or 'all'. The default is 'targets'.
'all' includes hit-ratio only with --traces.

  --rounds <n>       timed rounds for each subject (${DEFAULTS.rounds})
  --ms <n>           length of a round (${DEFAULTS.ms}); the blog makes 40 operations for each
  --only <a,b>       only the subjects whose names contain one of these, such as ours,layered
  --node24           run the subjects on Node 24
  --profile          save and summarise a CPU profile of our subject, which slows it
  --traces <path>    for hit-ratio: a file with one key a line, plain or gzipped, or a folder of them; may be repeated
  --entries <n,n>    for hit-ratio: the sizes of L1 to try
  --write            rewrite the chosen sections of docs/performance.md and bench/results.md

${SECTIONS.map((name) => [`${name}:`, ...scenariosOf(name).map((each) => each.name)].join(' ')).join('\n\n')}`;

function scenariosOf(name) {
  const hasPrefix = (scenario) => name.endsWith('*') && scenario.name.startsWith(name.slice(0, -1));
  return SCENARIOS.filter((scenario) => [scenario.section, scenario.name].includes(name) || hasPrefix(scenario));
}

function count(option, text) {
  if (!/^[1-9]\d*$/.test(text)) throw new Error(`--${option} takes a whole number above 0, not '${text}'.`);
  return Number(text);
}

/** Reads the command line. Throws an error fit to print if it is wrong. */
export function readOptions() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      rounds: { type: 'string', default: DEFAULTS.rounds },
      ms: { type: 'string', default: DEFAULTS.ms },
      only: { type: 'string' },
      node24: { type: 'boolean' },
      profile: { type: 'boolean' },
      traces: { type: 'string', multiple: true, default: [] },
      entries: { type: 'string' },
      write: { type: 'boolean' },
      help: { type: 'boolean' },
    },
  });
  // Without the traces, rewriting the hit ratios would drop their rows from the page.
  const all = SECTIONS.filter((section) => section !== HIT_RATIO || values.traces.length > 0);
  const names = positionals.includes('all') ? all : positionals.length > 0 ? positionals : ['targets'];
  const unknown = names.find((name) => name !== HIT_RATIO && scenariosOf(name).length === 0);
  if (unknown) throw new Error(`Nothing is named '${unknown}'; --help lists the names.`);
  if (
    values.write &&
    (values.only || values.profile || values.node24 || names.some((name) => !SECTIONS.includes(name)))
  ) {
    throw new Error('--write takes whole sections, without --only, --node24 or --profile.');
  }
  const parts = values.only?.split(',') ?? [''];
  const stranger = parts.find((part) => !Object.keys(SUBJECTS).some((subject) => subject.includes(part)));
  if (stranger) throw new Error(`No subject's name contains '${stranger}'.`);

  const isWanted = (subject) => parts.some((part) => subject.includes(part));
  const scenarios = [...new Set(names.flatMap(scenariosOf))]
    .map((scenario) => ({
      ...scenario,
      ...(values.node24 && { node: 24 }),
      subjects: scenario.subjects.filter(isWanted),
    }))
    .filter(({ subjects }) => subjects.length > 0);
  // npm runs scripts from the package's root, and says in INIT_CWD where it was called.
  const paths = values.traces.map((path) => resolve(process.env.INIT_CWD ?? '.', path));
  const sizes = values.entries?.split(',').map((size) => count('entries', size));
  const timing = { rounds: count('rounds', values.rounds), ms: count('ms', values.ms), profile: values.profile };
  return {
    ...values,
    scenarios,
    timing,
    traceRuns: names.includes(HIT_RATIO) ? traceRuns(paths, sizes) : [],
    /** The command that repeats one section of this run. */
    commandFor(section) {
      const flags =
        section === HIT_RATIO
          ? [paths.length > 0 && '--traces <folder>', sizes && `--entries ${sizes}`]
          : Object.keys(DEFAULTS).map((name) => values[name] !== DEFAULTS[name] && `--${name} ${values[name]}`);
      return ['npm run bench --', section, ...flags.filter(Boolean)].join(' ');
    },
  };
}
