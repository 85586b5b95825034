import { types } from 'node:util';

// Shortcuts to the text that the argument encoder would give. Making a key is most of what a hit on a query costs.
const SHORT_STRING = 64;
const MOST_OBJECTS = 20;
const DIGIT_NINE = 0x39;

/** The text of the commonest arguments, without the cost of an encoder. */
export function simpleText(value: unknown): string | undefined {
  if (typeof value === 'string') return needsNoEscapes(value) ? `"${value}"` : JSON.stringify(value);
  if (typeof value === 'number') return Object.is(value, -0) ? '-0' : `${value}`;
  return typeof value === 'boolean' || value === null || value === undefined ? `${value}` : undefined;
}

/** The same for a small object of such values and of such objects, as a query is. `undefined` for anything else. */
export function plainText(value: unknown, budget = { objects: MOST_OBJECTS }): string | undefined {
  if (typeof value !== 'object' || value === null) {
    const isTagged =
      value === undefined || (typeof value === 'number' && (!Number.isFinite(value) || Object.is(value, -0)));
    return isTagged ? undefined : simpleText(value);
  }
  if (budget.objects-- === 0 || types.isProxy(value) || Object.getPrototypeOf(value) !== Object.prototype)
    return undefined;
  if (Array.isArray(value) || Object.getOwnPropertySymbols(value).length > 0) return undefined;
  let text = '';
  for (const key of Object.getOwnPropertyNames(value).sort()) {
    const { value: field, enumerable } = Object.getOwnPropertyDescriptor(value, key)!;
    // JSON puts keys that read as numbers first.
    const isUsual = enumerable && key.charCodeAt(0) > DIGIT_NINE;
    const fieldText = isUsual ? plainText(field, budget) : undefined;
    if (fieldText === undefined) return undefined;
    text += `${text === '' ? '' : ','}${simpleText(key)}:${fieldText}`;
  }
  return `{${text}}`;
}

function needsNoEscapes(text: string): boolean {
  if (text.length > SHORT_STRING) return false;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code === 0x22 || code === 0x5c || code >= 0xd800) return false;
  }
  return true;
}
