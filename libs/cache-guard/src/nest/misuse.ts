import { Logger } from '@nestjs/common';
import { CacheGuardError } from '../support/errors.js';

/** The error for a module or decorator that is used wrongly. `problem` ends by saying how to fix it. */
export function misuse(where: string, problem: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `${where}: ${problem}.`);
}

/** The cure for a second copy of this package. */
export const ONE_COPY = 'Install one copy: make it a peer dependency of your own packages';

const CURE = 'Use a version that nestjs-cache-guard supports, or upgrade nestjs-cache-guard.';

const reported = new WeakMap<object, Set<string>>();

/** The error that stops start-up where something that the library relies on is not as it expects. */
export function unsupported(what: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `CacheGuardModule cannot start: ${what}. ${CURE}`);
}

/** Logs, once for each `owner`, what has not been found while serving a request, and what is therefore not cached. */
export function reportMissing(owner: object, message: string): void {
  const known = reported.get(owner) ?? new Set();
  if (!known.has(message)) new Logger('CacheGuard').warn(`${message}. ${CURE}`);
  reported.set(owner, known.add(message));
}
