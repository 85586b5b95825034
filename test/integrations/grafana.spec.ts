import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { CacheGuardPrometheusModule } from 'nestjs-cache-guard/prometheus';
import { Registry } from 'prom-client';
import { useShop } from '../postgres/shop.js';

const dashboard = JSON.parse(readFileSync('monitoring/grafana-dashboard.json', 'utf8'));
const variables: any[] = dashboard.templating.list;
const queries: { expr: string; legendFormat?: string }[] = [
  ...dashboard.panels.flatMap((panel: any) => panel.targets ?? []),
  ...variables.filter(({ type }) => type === 'query').map(({ query }) => ({ expr: query })),
];

const shop = useShop();

/** Every series of an app that has them all, with the two labels that Prometheus adds when it scrapes. */
async function exportedSeries() {
  const registry = new Registry();
  const { cache, price } = await shop.start({}, { imports: [CacheGuardPrometheusModule.register({ registry })] });
  await cache.transaction(() => price(1));
  await cache.getOrLoad('draft:1', () => 1, { unless: () => true });
  return (await registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
    values.map((line: any) => ({
      metric: line.metricName ?? name,
      labels: { job: 'shop', instance: 'one', ...line.labels },
    })),
  );
}

const found = (text: string, pattern: RegExp) => [...text.matchAll(pattern)].map((match) => match[1]!);
const metricsIn = (expr: string) => found(expr, /\b(cache_guard_\w+)/g);
const groupsIn = (expr: string) => found(expr, /\bby \((.*?)\)/g).flatMap((list) => list.split(', '));
const labelsIn = (expr: string) => [
  ...found(expr, /(\w+)[=!]~?=?"/g),
  ...groupsIn(expr),
  ...found(expr, /, (\w+)\)$/g),
];

describe('the Grafana dashboard', () => {
  it('asks only for metrics, labels and label values that are exported', async () => {
    const series = await exportedSeries();
    const unknown = queries.flatMap(({ expr }) =>
      metricsIn(expr).flatMap((metric) => {
        const own = series.filter((one) => one.metric === metric).map(({ labels }) => labels);
        if (own.length === 0) return metric;
        const labels = labelsIn(expr).filter((label) => !own.some((one) => label in one));
        const values = [...expr.matchAll(/(\w+)=~?"([^$"]+)"/g)].flatMap(([, label, choices]) =>
          choices!.split('|').filter((value) => !own.some((one) => one[label!] === value)),
        );
        return [...labels, ...values].map((word) => `${word} of ${metric}`);
      }),
    );
    expect(queries).not.toEqual([]);
    expect(queries.filter(({ expr }) => metricsIn(expr).length === 0)).toEqual([]);
    expect(unknown).toEqual([]);
  });

  it('names each line by labels that its query keeps', () => {
    const lost = queries.filter(({ expr, legendFormat = '' }) =>
      found(legendFormat, /{{(\w+)}}/g).some((label) => !groupsIn(expr).includes(label)),
    );
    expect(lost).toEqual([]);
  });

  it('uses exactly the variables that it declares', () => {
    const used = found(JSON.stringify(dashboard.panels), /\$\{?([a-z]\w*)/g);
    expect(new Set(used)).toEqual(new Set(variables.map(({ name }) => name)));
  });
});
