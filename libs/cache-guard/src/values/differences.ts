import type { ValueCodec } from './codec.js';

/** Other names are probably data, such as the addresses that a dictionary is keyed by. */
const FIELD_NAME = /^[A-Za-z_$][\w$]{0,63}$/;

/**
 * The paths at which two cacheable values differ, such as `items[2].seller.name`. The path of the values themselves is
 * empty. The order of fields does not count.
 */
export function differingPaths(left: unknown, right: unknown, codec: ValueCodec): Set<string> {
  const paths = new Set<string>();
  const seen = new Set<unknown>();
  const pending: [unknown, unknown, string][] = [[left, right, '']];
  for (const [one, other, path] of pending) {
    if (Object.is(one, other) || seen.has(one)) continue;
    if (typeof one !== 'object' || typeof other !== 'object' || !one || !other) {
      paths.add(path);
      continue;
    }
    seen.add(one);
    const [fields, otherFields] = [fieldsOf(one), fieldsOf(other)];
    if (Object.getPrototypeOf(one) !== Object.getPrototypeOf(other)) {
      paths.add(path);
    } else if (fields.size + otherFields.size === 0) {
      // Such as a Date, which only its encoding shows.
      if (codec.capture(one).text !== codec.capture(other).text) paths.add(path);
    } else {
      for (const name of new Set([...fields.keys(), ...otherFields.keys()])) {
        pending.push([fields.get(name), otherFields.get(name), path + stepTo(name, one, path)]);
      }
    }
  }
  return paths;
}

function fieldsOf(value: object): Map<string, unknown> {
  return new Map(ArrayBuffer.isView(value) ? [] : Object.entries(value));
}

function stepTo(name: string, holder: object, path: string): string {
  if (Array.isArray(holder)) return `[${Number(name)}]`;
  if (!FIELD_NAME.test(name)) return '[*]';
  return path === '' ? name : `.${name}`;
}
