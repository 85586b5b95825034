import { Subject, type Observable } from 'rxjs';
import type { ErrorClass } from '../../protection/client-errors.js';
import type { CacheGuardEvent, LoadWrapper } from './events.js';

/** Hands events and loads to whoever watches the cache. */
export class EventStream {
  private readonly subject = new Subject<CacheGuardEvent>();
  readonly events: Observable<CacheGuardEvent> = this.subject.asObservable();
  private wrappers: readonly LoadWrapper[] = [];

  /** Events are made only if somebody listens. */
  emit(make: () => CacheGuardEvent): void {
    if (this.subject.observed) this.subject.next(make());
  }

  /** Adds a wrapper around every loader, and returns the function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void {
    this.wrappers = [...this.wrappers, wrapper];
    return () => (this.wrappers = this.wrappers.filter((other) => other !== wrapper));
  }

  /** Runs a loader inside the wrappers. */
  around(
    policy: { readonly name: string; classify(error: unknown): ErrorClass },
    keyCount: number,
    context: { background: boolean; watchSignal(): AbortSignal },
    run: () => unknown,
  ): unknown {
    if (this.wrappers.length === 0) return run();
    const isFailure = (error: unknown): boolean => policy.classify(error) === 'failure';
    const load = {
      name: policy.name,
      keyCount,
      background: context.background,
      signal: context.watchSignal(),
      isFailure,
    };
    return this.wrappers.reduce<() => unknown>((inner, wrapper) => () => wrapper(load, async () => inner()), run)();
  }

  close(): void {
    this.subject.complete();
  }
}
