import { shortHash } from './names.js';

/** How the triggers record the values of a key column. */
export type KeyForm = 'plain' | 'hashed';

/** What the installed triggers record of a tracked table. */
export interface Recording {
  /** The columns whose old and new values are in each record. */
  readonly keys: ReadonlyMap<string, KeyForm>;
  /** The columns whose changes are never reported. */
  readonly ignored: ReadonlySet<string>;
}

/** The hexadecimal digits of SHA-256 that stand for a value, which may be long or secret. */
export const KEY_DIGITS = 16;

/** What the triggers record for a key column's value, given its canonical text. */
export function keyOf(form: KeyForm, text: string): string {
  return form === 'plain' ? text : shortHash(text, KEY_DIGITS);
}
