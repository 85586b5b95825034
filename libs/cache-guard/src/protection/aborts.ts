import { hasFields, type Fields } from './errors/rule.js';

/** What `fetch`, Node and axios throw when the signal that they were given aborts. */
const ABORT_NAMES: unknown[] = ['AbortError', 'CanceledError'];
const MOST_CAUSES = 4;

/**
 * What ended a load: the `caller`'s signal, which is among its arguments; a `deadline`, which is a slow source's fault
 * unless the caller set it; or an `unknown` signal, which may be either.
 */
export type Abort = 'caller' | 'deadline' | 'unknown';

/** Whether an AbortSignal ended a load. Never throws. */
export function abortOf(error: unknown, args: readonly unknown[]): Abort | undefined {
  try {
    if (args.some(holdsAbortedSignal)) return 'caller';
    let abort: Abort | undefined;
    for (let cause = error, depth = 0; hasFields(cause) && depth < MOST_CAUSES; cause = causeOf(cause), depth++) {
      if (cause instanceof DOMException && cause.name === 'TimeoutError') return 'deadline';
      if (ABORT_NAMES.includes(cause.name)) abort = 'unknown';
    }
    return abort;
  } catch {
    return undefined;
  }
}

/** axios keeps the signal's reason with its request. */
function causeOf(error: Fields): unknown {
  return error.cause ?? (error.config as { signal?: AbortSignal } | undefined)?.signal?.reason;
}

function holdsAbortedSignal(argument: unknown): boolean {
  // An own field only: a request's getter makes a signal, which may abort as soon as the request has been read.
  const field: unknown = hasFields(argument) && Object.getOwnPropertyDescriptor(argument, 'signal')?.value;
  return [argument, field].some((signal) => signal instanceof AbortSignal && signal.aborted);
}
