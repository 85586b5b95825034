import { type Span, SpanStatusCode, type Tracer } from '@opentelemetry/api';
import type { LoadWrapper } from '../../core/telemetry/events.js';
import { isRefusal } from '../../support/errors.js';
import { attributesOf } from './attributes.js';

/** Runs each loader inside a span of its own, so that the spans of its queries become that span's children. */
export function loadSpans(tracer: Tracer, label: string): LoadWrapper {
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
