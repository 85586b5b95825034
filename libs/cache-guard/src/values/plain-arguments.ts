import { types } from 'node:util';

// Shortcuts to the text that the argument encoder would give. Making a key is most of what a hit on a query costs.
const SHORT_STRING = 64;
const MOST_OBJECTS = 20;
const MOST_FIELDS = 32;
const MOST_LAYOUTS = 256;
const DIGIT_NINE = 0x39;

/** A field's name, and the text that goes before its value. */
interface Field {
  readonly name: string;
  readonly lead: string;
}

/** The last list of names that began with each name, sorted and quoted once. */
const layouts = new Map<string, { readonly names: string[]; readonly fields: readonly Field[] }>();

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
  const fields = fieldsOf(Object.getOwnPropertyNames(value));
  if (!fields) return undefined;
  let text = '';
  for (const { name, lead } of fields) {
    const { value: field, enumerable } = Object.getOwnPropertyDescriptor(value, name)!;
    const fieldText = enumerable ? plainText(field, budget) : undefined;
    if (fieldText === undefined) return undefined;
    text += lead + fieldText;
  }
  return `${text}}`;
}

/** The fields in the order in which they are written; `undefined` for names that are left to the encoder. */
function fieldsOf(names: string[]): readonly Field[] | undefined {
  if (names.length === 0 || names.length > MOST_FIELDS) return undefined;
  const known = layouts.get(names[0]!);
  if (known?.names.length === names.length && names.every((name, at) => name === known.names[at])) return known.fields;
  // JSON puts keys that read as numbers first.
  if (!names.every((name) => name.charCodeAt(0) > DIGIT_NINE && needsNoEscapes(name))) return undefined;
  const fields = names.toSorted().map((name, at) => ({ name, lead: [at === 0 ? '{"' : ',"', name, '":'].join('') }));
  if (layouts.size >= MOST_LAYOUTS) layouts.clear();
  layouts.set(names[0]!, { names, fields });
  return fields;
}

function needsNoEscapes(text: string): boolean {
  if (text.length > SHORT_STRING) return false;
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index);
    if (code < 0x20 || code === 0x22 || code === 0x5c || code >= 0xd800) return false;
  }
  return true;
}
