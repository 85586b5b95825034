import { SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { LoadWrapper } from '../../core/events.js';
import { attributesOf } from './attributes.js';

/** Runs each loader inside a span of its own, so that the spans of its queries become that span's children. */
export function loadSpans(tracer: Tracer, label: string): LoadWrapper {
  return ({ name, keyCount, background }, run) => {
    const attributes = attributesOf({ cache: label, name, key_count: keyCount, background });
    return tracer.startActiveSpan(`load ${name}`, { attributes }, async (span) => {
      try {
        return await run();
      } catch (error) {
        // Only the class: a driver's message often quotes the row or the id.
        span.setAttribute('error.type', (error as object | undefined)?.constructor?.name ?? '_OTHER');
        span.setStatus({ code: SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
  };
}
