import type { BatchObservableCallback, Meter } from '@opentelemetry/api';
import type { Subscription } from 'rxjs';
import type { Cache } from '../../core/cache.js';
import { statsOf } from '../metrics/stats.js';
import { LOAD_DURATION, METRICS } from '../metrics/table.js';
import { attributesOf } from './attributes.js';

/** Reports the counters and gauges whenever the meter is collected. Returns a function that stops this. */
export function observeStats(meter: Meter, label: string, cache: Cache): () => void {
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
export function recordLoadDurations(meter: Meter, label: string, cache: Cache): Subscription {
  const histogram = meter.createHistogram(LOAD_DURATION.name, {
    unit: LOAD_DURATION.unit,
    description: LOAD_DURATION.help,
    advice: { explicitBucketBoundaries: cache.stats().loadLatency.buckets.map(({ upToMs }) => upToMs / 1000) },
  });
  return cache.events.subscribe((event) => {
    if (event.type !== 'load' && event.type !== 'failure') return;
    histogram.record(event.durationMs / 1000, attributesOf({ cache: label, name: event.name }));
  });
}
