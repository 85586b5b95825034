/** Why a load was refused. A route answers each of these with a 503. */
export type RefusalCode = 'BREAKER_OPEN' | 'QUEUE_FULL' | 'RATE_LIMITED' | 'TIMEOUT' | 'CLOSED';

/** Every `code` that a {@link CacheGuardError} can have. */
export type CacheGuardErrorCode = RefusalCode | 'INVALID_OPTION' | 'INVALID_USAGE' | 'RECURSIVE_LOAD' | 'UNCACHEABLE';

/** An error of the cache itself. A loader's own error is never wrapped in one. */
export class CacheGuardError extends Error {
  override readonly name = 'CacheGuardError';

  constructor(
    readonly code: CacheGuardErrorCode,
    message: string,
    /** Set on refusals only: how long until trying again makes sense. */
    readonly retryAfterMs?: number,
  ) {
    super(message);
  }
}

/** A {@link CacheGuardError} that turned a load away. */
export type Refusal = CacheGuardError & { code: RefusalCode; retryAfterMs: number };

/** Makes the error for a load that is turned away. */
export function refusal(code: RefusalCode, message: string, retryAfterMs = 1000): Refusal {
  return new CacheGuardError(code, message, retryAfterMs) as Refusal;
}

/** Tells a refusal from a loader's error and from misuse. */
export function isRefusal(error: unknown): error is Refusal {
  return error instanceof CacheGuardError && error.retryAfterMs !== undefined;
}

/** The message of anything thrown, for the log. */
export function messageOf(error: unknown): string {
  const message = (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === 'string' ? message : 'an error with no message';
}
