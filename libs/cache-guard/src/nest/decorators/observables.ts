import {
  defer,
  from,
  fromEvent,
  isObservable,
  lastValueFrom,
  mergeMap,
  of,
  takeUntil,
  throwError,
  toArray,
} from 'rxjs';
import type { Observable } from 'rxjs';
import type { AnyPolicy } from '../../core/policy/policy-options.js';

/**
 * The values of an Observable that did not emit exactly one; a single value is stored as itself. Stored entries
 * identify this class by its name and source text, so neither may change.
 */
export class Emissions {
  constructor(readonly values: unknown[]) {}
}

/** Fails the Observable, and so unsubscribes from it, when the load is aborted. */
export function untilAborted<T>(source: Observable<T>, signal: AbortSignal): Observable<T> {
  return source.pipe(takeUntil(fromEvent(signal, 'abort').pipe(mergeMap(() => throwError(() => signal.reason)))));
}

/** Waits for the Observable to complete, and returns the value to store. */
export async function collect(source: Observable<unknown>): Promise<unknown> {
  const values = await lastValueFrom(source.pipe(toArray()));
  return values.length === 1 ? values[0] : new Emissions(values);
}

/** The last value of what `collect` gave. */
export function lastOf(stored: unknown): unknown {
  return stored instanceof Emissions ? stored.values.at(-1) : stored;
}

/** Calls `read` for each subscription, and emits its result: an Observable, or a value that `collect` made. */
export function observe(read: () => unknown): Observable<unknown> {
  return defer(() => {
    const result = read();
    if (isObservable(result)) return result;
    return from(Promise.resolve(result)).pipe(
      mergeMap((stored) => (stored instanceof Emissions ? stored.values : of(stored))),
    );
  });
}

/** Wraps `tags`, `unless` and `ttl` so that they get an Observable's last value, not its `Emissions`. */
export function onLastValue<Policy extends AnyPolicy>(policy: Policy): Policy {
  const { tags, unless, ttl } = policy;
  return {
    ...policy,
    ...(typeof tags === 'function' && { tags: (stored: unknown, ...args: unknown[]) => tags(lastOf(stored), ...args) }),
    ...(typeof unless === 'function' && { unless: (stored: unknown) => unless(lastOf(stored)) }),
    ...(typeof ttl === 'function' && { ttl: (stored: unknown) => ttl(lastOf(stored)) }),
  };
}
