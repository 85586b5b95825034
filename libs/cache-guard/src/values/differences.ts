import { isObject } from '../support/objects.js';
import type { ValueCodec } from './codec.js';

/** Other names, and those with many digits, are probably data, such as the tokens that a dictionary is keyed by. */
const FIELD_NAME = /^(?!(?:\D*\d){4})[A-Za-z_$][\w$]{0,63}$/;

/**
 * The paths at which two cacheable values differ, such as `items[2].seller.name`. The path of the values themselves is
 * empty. The order of fields does not count.
 */
export function differingPaths(left: unknown, right: unknown, codec: ValueCodec): Set<string> {
  const paths = new Set<string>();
  const seen = new Set<unknown>();
  const pending: [unknown, unknown, string][] = [[left, right, '']];
  for (const [leftPart, rightPart, path] of pending) {
    if (seen.has(leftPart)) continue;
    const [one, other] = [contentOf(leftPart, codec), contentOf(rightPart, codec)];
    if (!isObject(one) || !isObject(other)) {
      if (!Object.is(one, other)) paths.add(path);
      continue;
    }
    seen.add(leftPart);
    for (const name of new Set([...Object.keys(one), ...Object.keys(other)])) {
      pending.push([one[name], other[name], path + stepTo(name, one, path)]);
    }
  }
  return paths;
}

/** What is compared of a value: an object with its fields, or else a primitive that stands for all of it. */
function contentOf(value: unknown, codec: ValueCodec): unknown {
  if (!isObject(value)) return value;
  const kind = codec.classes.of(value);
  if (kind.adapter?.data) return kind.adapter.data(value);
  if (kind.codec || ArrayBuffer.isView(value)) return codec.capture(value).text;
  // A date or a decimal is one value. A timestamp's minute must not count as stale while its second is volatile.
  const json: unknown = typeof value.toJSON === 'function' && value.toJSON();
  if (typeof json === 'string') return json;
  // A Map, say, shows its content only when it is encoded.
  return Object.keys(value).length === 0 ? codec.capture(value).text : value;
}

function stepTo(name: string, holder: object, path: string): string {
  if (Array.isArray(holder)) return `[${Number(name)}]`;
  if (!FIELD_NAME.test(name)) return '[*]';
  return path === '' ? name : `.${name}`;
}
