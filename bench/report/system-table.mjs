import { SUBJECTS } from '../subjects/index.mjs';
import { medianOf, ratioOf, times } from './figures.mjs';
import { boldIf, table } from './markdown.mjs';

const RIVAL = 'blog: bentocache, tags by hand';
const FIELDS = { App: 'appUs', PostgreSQL: 'postgresUs', Redis: 'redisCpuUs', 'All three': 'cpuUs' };

/** What an operation of the blog costs behind each subject. */
export function systemTable({ results }) {
  const lead = (subject) => {
    const ratio = ratioOf(results[RIVAL], results[subject]);
    return boldIf(SUBJECTS[subject].ours && ratio < 1, times(ratio));
  };
  const rows = Object.entries(results).map(([subject, rounds]) => [
    SUBJECTS[subject].title,
    (100 * medianOf(rounds, 'loads')).toFixed(1),
    ...Object.values(FIELDS).map((field) => medianOf(rounds, field).toFixed(1)),
    results[RIVAL] ? lead(subject) : '',
  ]);
  return table(['CPU per operation, µs', 'Loads, %', ...Object.keys(FIELDS), 'bentocache by hand / this'], rows);
}
