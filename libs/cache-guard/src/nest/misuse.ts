import { CacheGuardError } from '../support/errors.js';

/** The error for a module or decorator that is used wrongly. `problem` ends by saying how to fix it. */
export function misuse(where: string, problem: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `${where}: ${problem}.`);
}

/** The cure for a second copy of this package. */
export const ONE_COPY = 'Install one copy: make it a peer dependency of your own packages';
