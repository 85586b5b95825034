import {
  ConfigurableModuleBuilder,
  type DynamicModule,
  Inject,
  Module,
  type OnApplicationShutdown,
  type OnModuleInit,
} from '@nestjs/common';
import {
  type MeterProvider,
  metrics,
  trace,
  type TracerProvider,
  type BatchObservableCallback,
  type Meter,
  type Span,
  SpanStatusCode,
  type Tracer,
  type Attributes,
} from '@opentelemetry/api';
import { Subscription } from 'rxjs';
import { Cache } from '../../core/cache.js';
import type { LoadWrapper } from '../../core/telemetry/events.js';
import { isRefusal } from '../../support/errors.js';
import { is, parseOptions, rules } from '../../support/rules.js';
import { claimCacheLabel, clientRule, statsOf, LOAD_DURATION, METRICS } from '../metrics.js';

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
    this.untilShutdown.add(this.cache.events.wrapLoads(loadSpans(tracerProvider.getTracer(SCOPE), label.value)));
  }

  onApplicationShutdown(): void {
    this.untilShutdown.unsubscribe();
  }
}

/** Reports the counters and gauges whenever the meter is collected. Returns a function that stops this. */
function observeStats(meter: Meter, label: string, cache: Cache): () => void {
  const observed = METRICS.map(({ name, type, unit, help, samples }) => {
    const create = type === 'counter' ? 'createObservableCounter' : 'createObservableGauge';
    return { samples, instrument: meter[create](name, { unit, description: help }) };
  });
  const observe: BatchObservableCallback = (result) => {
    const stats = statsOf(cache);
    for (const { samples, instrument } of observed) {
      for (const { labels, value } of samples(stats)) {
        result.observe(instrument, value, attributesOf({ cache: label, ...labels }));
      }
    }
  };
  const instruments = observed.map(({ instrument }) => instrument);
  meter.addBatchObservableCallback(observe, instruments);
  return () => meter.removeBatchObservableCallback(observe, instruments);
}

/** Records each load's duration as it ends, in the buckets that `stats()` has. */
function recordLoadDurations(meter: Meter, label: string, cache: Cache): Subscription {
  const histogram = meter.createHistogram(LOAD_DURATION.name, {
    unit: LOAD_DURATION.unit,
    description: LOAD_DURATION.help,
    advice: { explicitBucketBoundaries: cache.stats().loadLatency.buckets.map(({ upToMs }) => upToMs / 1000) },
  });
  return cache.events.observable.subscribe((event) => {
    if (event.type !== 'load' && event.type !== 'failure') return;
    histogram.record(event.durationMs / 1000, attributesOf({ cache: label, name: event.name }));
  });
}

/** Runs each loader inside a span of its own, so that the spans of its queries become that span's children. */
function loadSpans(tracer: Tracer, label: string): LoadWrapper {
  return ({ name, keyCount, background, signal, isFailure }, run) => {
    const attributes = attributesOf({ cache: label, name, key_count: keyCount, background });
    return tracer.startActiveSpan(`load ${name}`, { attributes }, (span) => {
      const load = run();
      void endAfter(span, load, signal, isFailure);
      return load;
    });
  };
}

async function endAfter(
  span: Span,
  load: Promise<unknown>,
  signal: AbortSignal,
  isFailure: (error: unknown) => boolean,
): Promise<void> {
  try {
    // A loader that hangs would otherwise never show in the trace.
    await new Promise((resolve, reject) => {
      load.then(resolve, reject);
      signal.addEventListener('abort', () => reject(signal.reason));
    });
  } catch (error) {
    // A timeout is no error of the loader's, so it is not for `classify` to judge.
    if (signal.aborted || isFailure(error))
      span.setStatus({ code: SpanStatusCode.ERROR }).setAttribute('error.type', typeOf(error));
  }
  span.end();
}

// Never the message: a driver's often quotes the row or the id.
function typeOf(error: unknown): string {
  return isRefusal(error) ? error.code : ((error as object | undefined)?.constructor?.name ?? '_OTHER');
}

/** Puts labels into this library's attribute namespace, as OpenTelemetry's naming rules ask. */
function attributesOf(labels: Attributes): Attributes {
  return Object.fromEntries(Object.entries(labels).map(([label, value]) => [`cache_guard.${label}`, value]));
}
