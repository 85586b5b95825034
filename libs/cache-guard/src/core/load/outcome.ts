import { refusal, type Refusal } from '../../support/errors.js';
import type { Entry } from '../model/entry.js';
import type { Result } from './load.js';
import type { Read } from '../model/read-request.js';

/** How a flight ended. */
export interface Outcome {
  /** What its loader did; `undefined` if another instance filled the entry. */
  readonly result: Result | undefined;
  /** The value in a form that can be copied, stored or not. */
  readonly entry: Entry | undefined;
  /** Callers other than the one whose loader ran may have it. */
  readonly shareable: boolean;
  /** The journal's position when the value was read. Whoever had asked by then may have it in any case. */
  readonly since: number;
  /** No invalidation of it is known, so later callers may have it too. */
  readonly current: boolean;
}

/** The outcome that gives every caller an error. */
export function failure(error: unknown): Outcome {
  return { result: { kind: 'failure', value: error }, entry: undefined, shareable: true, since: 0, current: true };
}

/** Counts a read's timeout and makes its error. */
export function timedOut({ policy, address }: Read<unknown>): Refusal {
  const error = refusal(
    'TIMEOUT',
    `A load of "${policy.name}" did not end within its timeout of ${policy.timeoutMs} ms.`,
  );
  policy.group.refused(error, () => [address.key]);
  return error;
}

/** The error for a load that the app's shutdown cut short. */
export function closed(): Refusal {
  return refusal('CLOSED', 'The cache was closed during the load.');
}
