import { CacheGuardError } from './errors.js';

/** The most keys, tags or ids that one call takes. */
export const MOST_ITEMS = 250_000;

/** Refuses a list that is too long, before anything is done with it. */
export function checkListSize(size: number, where: string): void {
  if (size <= MOST_ITEMS) return;
  throw new CacheGuardError(
    'INVALID_USAGE',
    `One call takes at most ${MOST_ITEMS} keys, tags or ids, but ${where} was given ${size}. Split the list.`,
  );
}
