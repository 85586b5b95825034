import { CacheGuardError } from '../support/errors.js';

/** The error for a module or decorator that cannot work where it stands. `problem` ends with the cure. */
export function misuse(where: string, problem: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `${where}: ${problem}.`);
}
