import { randomBytes } from 'node:crypto';

/** The length of every token. */
export const TOKEN_LENGTH = 16;
const COUNTER_DIGITS = 5;
const FIRST = 36 ** (COUNTER_DIGITS - 1);
const LAST = 36 ** COUNTER_DIGITS - 1;

let prefix = '';
let counter = LAST;

/** A string that no instance has made before: 64 random bits and a counter. */
export function newToken(): string {
  if (counter === LAST) {
    prefix = randomBytes(8).toString('base64url');
    counter = FIRST;
  }
  return prefix + (++counter).toString(36);
}
