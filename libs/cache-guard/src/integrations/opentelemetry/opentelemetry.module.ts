import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import { type MeterProvider, metrics, trace, type TracerProvider } from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import { Cache } from '../../core/cache.js';
import { is, parseOptions, rules } from '../../support/rules.js';
import { claimCacheLabel } from '../metrics/cache-label.js';
import { clientRule } from '../metrics/client-rule.js';
import { observeStats, recordLoadDurations } from './instruments.js';
import { loadSpans } from './load-spans.js';

const SCOPE = 'nestjs-cache-guard';

/** Where the metrics and spans go. */
export interface CacheGuardOpenTelemetryOptions {
  /** By default the global one, as it is when the app starts. */
  meterProvider?: MeterProvider;
  /** By default the global one. */
  tracerProvider?: TracerProvider;
  /** The value of the `cache_guard.cache` attribute; by default `'default'`. */
  label?: string;
}

const RULES = rules({
  meterProvider: clientRule('a MeterProvider', 'getMeter'),
  tracerProvider: clientRule('a TracerProvider', 'getTracer'),
  label: is.text,
});

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<CacheGuardOpenTelemetryOptions>().build();

/** Reports the cache's metrics, and a span for each load, while the app runs. */
@Module({})
export class CacheGuardOpenTelemetryModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationShutdown
{
  private readonly options: CacheGuardOpenTelemetryOptions;
  private readonly untilShutdown = new Subscription();

  constructor(
    private readonly cache: Cache,
    @Inject(MODULE_OPTIONS_TOKEN) options: CacheGuardOpenTelemetryOptions,
  ) {
    super();
    this.options = parseOptions(options, RULES, 'CacheGuardOpenTelemetryModule');
  }

  /** Import this once, beside `CacheGuardModule`. `registerAsync` takes the options from other providers. */
  static register(options: CacheGuardOpenTelemetryOptions = {}): DynamicModule {
    return super.register(options);
  }

  onModuleInit(): void {
    const { meterProvider = metrics.getMeterProvider(), tracerProvider = trace.getTracerProvider() } = this.options;
    const meter = meterProvider.getMeter(SCOPE);
    const label = claimCacheLabel(meterProvider, this.options.label);
    this.untilShutdown.add(label.release);
    this.untilShutdown.add(observeStats(meter, label.value, this.cache));
    this.untilShutdown.add(recordLoadDurations(meter, label.value, this.cache));
    this.untilShutdown.add(this.cache.wrapLoads(loadSpans(tracerProvider.getTracer(SCOPE), label.value)));
  }

  onApplicationShutdown(): void {
    this.untilShutdown.unsubscribe();
  }
}
