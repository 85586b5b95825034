/** What `fetch`, Node and axios throw when the signal that they were given aborts. */
const ABORT_NAMES: unknown[] = ['AbortError', 'CanceledError'];
const MOST_CAUSES = 4;

/** A deadline is only `possible`: the loader may as well have set it for a source that is too slow. */
export type Abort = 'certain' | 'possible';

/** Whether a load was ended by a signal of the caller who started it. */
export function abortOf(error: unknown, args: readonly unknown[]): Abort | undefined {
  let isAbort = args.some(holdsAbortedSignal);
  for (let cause = error, depth = 0; isObject(cause) && depth < MOST_CAUSES; cause = cause.cause, depth++) {
    if (cause instanceof DOMException && cause.name === 'TimeoutError') return 'possible';
    isAbort ||= ABORT_NAMES.includes(cause.name);
  }
  return isAbort ? 'certain' : undefined;
}

function holdsAbortedSignal(argument: unknown): boolean {
  const signal = isObject(argument) && 'signal' in argument ? argument.signal : argument;
  return signal instanceof AbortSignal && signal.aborted;
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}
