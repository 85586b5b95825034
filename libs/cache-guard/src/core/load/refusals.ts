import { refusal, type Refusal } from '../../support/errors.js';
import type { Policy } from '../policy/policy.js';

/** Counts a timeout and makes its error. */
export function timedOut({ name, timeoutMs, group }: Policy, keys: () => string[]): Refusal {
  const error = refusal('TIMEOUT', `A load of "${name}" did not end within its timeout of ${timeoutMs} ms.`);
  group.refused(error, keys);
  return error;
}

/** The error for a load that the app's shutdown cut short. */
export function closed(): Refusal {
  return refusal('CLOSED', 'The cache was closed during the load.');
}
