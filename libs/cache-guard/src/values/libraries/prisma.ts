import { inspect } from 'node:util';
import { sourceOf } from '../classes/class-source.js';
import type { Fields } from '../classes/adapter.js';
import { ownValue } from '../encode/properties.js';

// Prisma marks its proxies with nothing but the function that prints them, which spreads `this` and deletes itself.
const PRINTER = /\{\s*\.\.\.this\s*\}[^]*\bdelete\b/;

/** The fields of a row that `$extends` has wrapped in a proxy, the computed ones too. `undefined` for any other proxy. */
export function dataOfPrismaResult(proxy: object): Fields | undefined {
  const printer = ownValue(proxy, inspect.custom);
  if (typeof printer !== 'function' || !PRINTER.test(sourceOf(printer))) return undefined;
  return Object.fromEntries(Object.entries(proxy));
}
