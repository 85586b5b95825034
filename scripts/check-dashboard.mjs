// Has promtool parse the Grafana dashboard's queries. It reads only rule files, so each query becomes a recording rule.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const { panels, templating } = JSON.parse(readFileSync('monitoring/grafana-dashboard.json', 'utf8'));
const queries = [
  ...panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr.replaceAll('$__rate_interval', '5m'))),
  ...templating.list
    .filter(({ type }) => type === 'query')
    .map(({ query }) => query.replace(/^label_values\((.*), \w+\)$/, '$1')),
];
const rules = queries.map((expr, index) => ({ record: `query_${index}`, expr }));

const directory = mkdtempSync(join(tmpdir(), 'dashboard-'));
try {
  const file = join(directory, 'queries.yml');
  writeFileSync(file, JSON.stringify({ groups: [{ name: 'dashboard', rules }] }));
  execFileSync('promtool', ['check', 'rules', file], { stdio: 'inherit' });
} finally {
  rmSync(directory, { recursive: true });
}
