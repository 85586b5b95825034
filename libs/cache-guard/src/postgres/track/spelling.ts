/*
 * PostgreSQL holds many spellings of a value to be equal, and the triggers record one of them. This file finds that one,
 * for the types where it can be sure. Wherever it gives `undefined`, the dependency is widened.
 */

/** A type whose equality can be matched exactly. */
export type KeyType = 'integer' | 'numeric' | 'text' | 'char' | 'citext' | 'uuid' | 'boolean' | 'date' | 'enum';

/** The key types by PostgreSQL's names. */
export const KEY_TYPES: ReadonlyMap<string, KeyType> = new Map([
  ['int2', 'integer'],
  ['int4', 'integer'],
  ['int8', 'integer'],
  ['numeric', 'numeric'],
  ['text', 'text'],
  ['varchar', 'text'],
  ['bpchar', 'char'],
  ['citext', 'citext'],
  ['uuid', 'uuid'],
  ['bool', 'boolean'],
  ['date', 'date'],
]);

const DECIMAL = /^ *([+-]?)(\d{1,1000})(?:\.(\d{0,1000}))? *$/;
const UUID = /^([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})$/;

/** Whether equal values of the type also look the same in a result. */
export function hasOneSpelling(type: KeyType | undefined): boolean {
  return type !== 'numeric' && type !== 'char' && type !== 'citext';
}

/** The recorded spelling of a literal, or of a parameter as the app gave it. */
export function spellGiven(type: KeyType, value: unknown): string | undefined {
  // The drivers disagree on what a string means for a boolean, and on how a boolean reads as text.
  if (type === 'boolean') return typeof value === 'boolean' ? String(value)[0] : undefined;
  if (type === 'integer' && Number.isSafeInteger(value)) return String(value);
  if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint') return undefined;
  const text = String(value);
  switch (type) {
    case 'integer':
    case 'numeric':
      return spellNumber(text, type);
    case 'uuid':
      return UUID.exec(text.toLowerCase())?.slice(1).join('-');
    case 'char':
      return /[^\S ]/.test(text) ? undefined : text.trimEnd();
    case 'citext':
      // What else has a lower case depends on the database's locale.
      return /^[ -~]*$/.test(text) ? text.toLowerCase() : undefined;
    case 'date':
      return /^\d{4}-\d\d-\d\d$/.test(text) ? text : undefined;
    default:
      return text;
  }
}

/** The recorded spelling of a value in a result. The app's parsers made it, and may have rounded it to a number. */
export function spellShown(type: KeyType, value: unknown): string | undefined {
  const isExact = typeof value !== 'number' || (type === 'integer' && Number.isSafeInteger(value));
  return isExact ? spellGiven(type, value) : undefined;
}

function spellNumber(text: string, type: KeyType): string | undefined {
  const [, sign, whole, fraction = ''] = DECIMAL.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const decimals = fraction.replace(/0+$/, '');
  // A cast may round it.
  if (decimals !== '' && type === 'integer') return undefined;
  const digits = whole.replace(/^0+(?=\d)/, '') + (decimals === '' ? '' : `.${decimals}`);
  return sign === '-' && digits !== '0' ? `-${digits}` : digits;
}
