import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { register as globalRegistry, type Registry, type RegistryContentType } from 'prom-client';
import { Subscription } from 'rxjs';
import { Cache } from '../../core/cache.js';
import { is, parseOptions, rules } from '../../support/rules.js';
import { claimCacheLabel } from '../metrics/cache-label.js';
import { clientRule } from '../metrics/client-rule.js';
import { statsOf } from '../metrics/stats.js';
import { collectStats } from './collector.js';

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
    this.untilShutdown.add(collectStats(registry, label.value, () => statsOf(this.cache)));
  }

  onApplicationShutdown(): void {
    this.untilShutdown.unsubscribe();
  }
}
