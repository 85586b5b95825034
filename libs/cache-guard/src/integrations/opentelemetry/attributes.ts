import type { Attributes } from '@opentelemetry/api';

/** Puts labels into this library's attribute namespace, as OpenTelemetry's naming rules ask. */
export function attributesOf(labels: Attributes): Attributes {
  return Object.fromEntries(Object.entries(labels).map(([label, value]) => [`cache_guard.${label}`, value]));
}
