import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import {
  register as globalRegistry,
  type Registry,
  type RegistryContentType,
  type Metric as ClientMetric,
} from 'prom-client';
import { Subscription } from 'rxjs';
import { Cache } from '../../core/cache.js';
import { is, parseOptions, rules } from '../../support/rules.js';
import {
  claimCacheLabel,
  clientRule,
  statsOf,
  type ReportedStats,
  LOAD_DURATION,
  type MetricDescription,
  METRICS,
  type Sample,
} from '../metrics.js';

const UNIT_SUFFIXES: Record<string, string> = { s: '_seconds', By: '_bytes' };

/** Where the metrics go. */
export interface CacheGuardPrometheusOptions {
  /** By default prom-client's global `register`. */
  registry?: Registry<RegistryContentType>;
  /** The value of the `cache` label; by default `'default'`. */
  label?: string;
}

const RULES = rules({ registry: clientRule('a prom-client Registry', 'registerMetric'), label: is.text });

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<CacheGuardPrometheusOptions>().build();

/** Keeps the cache's metrics in a prom-client registry while the app runs. It adds no route. */
@Module({})
export class CacheGuardPrometheusModule extends ConfigurableModuleClass implements OnModuleInit, OnApplicationShutdown {
  private readonly options: CacheGuardPrometheusOptions;
  private readonly untilShutdown = new Subscription();

  constructor(
    private readonly cache: Cache,
    @Inject(MODULE_OPTIONS_TOKEN) options: CacheGuardPrometheusOptions,
  ) {
    super();
    this.options = parseOptions(options, RULES, 'CacheGuardPrometheusModule');
  }

  /** Import this once, beside `CacheGuardModule`. `registerAsync` takes the options from other providers. */
  static register(options: CacheGuardPrometheusOptions = {}): DynamicModule {
    return super.register(options);
  }

  onModuleInit(): void {
    const registry = (this.options.registry ?? globalRegistry) as Registry;
    const label = claimCacheLabel(registry, this.options.label);
    this.untilShutdown.add(label.release);
    for (const family of FAMILIES) {
      this.untilShutdown.add(joinCollector(registry, family, label.value, () => statsOf(this.cache)));
    }
  }

  onApplicationShutdown(): void {
    this.untilShutdown.unsubscribe();
  }
}

interface Line extends Sample {
  readonly metricName?: string;
}

interface Family extends MetricDescription {
  samples(stats: ReportedStats): Line[];
}

function prometheusName({ name, unit, type }: MetricDescription): string {
  return name.replaceAll('.', '_') + (UNIT_SUFFIXES[unit] ?? '') + (type === 'counter' ? '_total' : '');
}

function loadDurationLines({ names }: ReportedStats): Line[] {
  const base = prometheusName(LOAD_DURATION);
  return Object.entries(names).flatMap(([name, { loadLatency }]) => {
    const bucket = (le: string, value: number): Line => ({ metricName: `${base}_bucket`, labels: { name, le }, value });
    return [
      ...loadLatency.buckets.map(({ upToMs, count }) => bucket(String(upToMs / 1000), count)),
      bucket('+Inf', loadLatency.count),
      { metricName: `${base}_sum`, labels: { name }, value: loadLatency.totalMs / 1000 },
      { metricName: `${base}_count`, labels: { name }, value: loadLatency.count },
    ];
  });
}

const FAMILIES: readonly Family[] = [...METRICS, { ...LOAD_DURATION, samples: loadDurationLines }];

/** One metric for all apps that share a registry. prom-client's own classes cannot be set to existing totals. */
class Collector {
  /** An OpenMetrics registry rewrites this. */
  name: string;
  readonly type: Family['type'];
  readonly help: string;
  readonly sources = new Map<string, () => ReportedStats>();

  constructor(private readonly family: Family) {
    this.name = prometheusName(family);
    this.type = family.type;
    this.help = family.help;
  }

  async get(): Promise<object> {
    const values = [...this.sources].flatMap(([cache, stats]) =>
      this.family.samples(stats()).map((line) => ({ ...line, labels: { cache, ...line.labels } })),
    );
    return { name: this.name, type: this.type, help: this.help, aggregator: 'sum', values };
  }

  /** The registry's `resetMetrics()` calls this; the counts belong to the cache. */
  reset(): void {}
}

/** Adds one cache's series of a metric to the registry, under `cache="<label>"`. Returns a function that removes them. */
function joinCollector(registry: Registry, family: Family, label: string, stats: () => ReportedStats): () => void {
  const name = prometheusName(family);
  const registered = (): unknown => registry.getSingleMetric(name);
  const found = registered();
  const collector = found instanceof Collector ? found : new Collector(family);
  if (collector !== found) registry.registerMetric(collector as unknown as ClientMetric);
  collector.sources.set(label, stats);
  return () => {
    collector.sources.delete(label);
    if (collector.sources.size === 0 && registered() === collector) registry.removeSingleMetric(name);
  };
}
