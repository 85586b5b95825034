import { Subject, type Observable } from 'rxjs';
import type { BreakerState } from '../../protection/breaker.js';
import type { ErrorClass } from '../../protection/client-errors.js';
import type { RefusalCode } from '../../support/errors.js';

/** Something that the cache did or met. Hits are counted, never announced. `keys` has several only for a batch. */
export type CacheGuardEvent =
  | { type: 'load'; name: string; keys: readonly string[]; durationMs: number }
  | { type: 'failure'; name: string; keys: readonly string[]; durationMs: number; error: unknown }
  | { type: 'refusal'; name: string; keys: readonly string[]; code: RefusalCode }
  | {
      type: 'invalidation';
      origin: 'local' | 'remote';
      keys: readonly string[];
      expired: readonly string[];
      tags: readonly string[];
      /** The tags of tracked rows, if there are any. They are not among `tags`. */
      tracked?: readonly string[];
      all: boolean;
    }
  | { type: 'breaker'; name: string; state: BreakerState }
  | { type: 'connection'; state: 'up' | 'away' };

/** Wraps every call of a loader, in the async context of the read that set it off. Tracing hooks in here. */
export type LoadWrapper = <T>(
  load: {
    name: string;
    keyCount: number;
    background: boolean;
    signal: AbortSignal;
    isFailure(error: unknown): boolean;
  },
  run: () => Promise<T>,
) => Promise<T>;

/** Hands events and loads to whoever watches the cache. */
export class EventStream {
  private readonly subject = new Subject<CacheGuardEvent>();
  readonly observable: Observable<CacheGuardEvent> = this.subject.asObservable();
  private wrappers: readonly LoadWrapper[] = [];

  /** Whether anybody listens, so that an event is worth making. */
  get isObserved(): boolean {
    return this.subject.observed;
  }

  emit(event: CacheGuardEvent): void {
    this.subject.next(event);
  }

  /** Adds a wrapper around every loader, and returns the function that removes it. */
  wrapLoads(wrapper: LoadWrapper): () => void {
    this.wrappers = [...this.wrappers, wrapper];
    return () => (this.wrappers = this.wrappers.filter((other) => other !== wrapper));
  }

  /** A loader inside the wrappers. */
  wrapped(
    policy: { readonly name: string; classify(error: unknown): ErrorClass },
    keyCount: number,
    context: { background: boolean; watchSignal(): AbortSignal },
    run: () => unknown,
  ): () => unknown {
    if (this.wrappers.length === 0) return run;
    const isFailure = (error: unknown): boolean => policy.classify(error) === 'failure';
    const load = {
      name: policy.name,
      keyCount,
      background: context.background,
      signal: context.watchSignal(),
      isFailure,
    };
    return this.wrappers.reduce<() => unknown>((inner, wrapper) => () => wrapper(load, async () => inner()), run);
  }

  close(): void {
    this.subject.complete();
  }
}
