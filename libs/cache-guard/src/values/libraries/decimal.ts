import { ownFields, withFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { hasMembers } from './members.js';

interface DecimalClass extends Fields {
  new (text: string): Decimal;
  clone(settings: unknown): DecimalClass;
}

interface Decimal {
  constructor: DecimalClass;
  valueOf(): string;
}

const SETTINGS = ['precision', 'rounding', 'toExpNeg', 'toExpPos', 'minE', 'maxE', 'modulo', 'crypto'];
const MOST_CLONES = 100;

/** decimal.js, and Prisma's copy of it. A number made by `Decimal.clone()` keeps that clone's precision and rounding. */
export function decimal(type: Class): Adapter<Decimal> | undefined {
  if (!hasMembers(type, 'toSignificantDigits', 'toDecimalPlaces', 'naturalLogarithm')) return undefined;
  const base = type.prototype.constructor as DecimalClass;
  const clones = new Map<string, DecimalClass>();
  const cloneWith = (settings: unknown): DecimalClass => {
    const key = JSON.stringify(settings);
    if (clones.size >= MOST_CLONES) clones.clear();
    if (!clones.has(key)) clones.set(key, base.clone(settings));
    return clones.get(key)!;
  };
  return {
    library: 'decimal',
    type: base,
    covers: base,
    fields: () => ['$text', '$settings'],
    split(value) {
      const made = value.constructor;
      // Unlike `toString`, `valueOf` keeps the sign of zero.
      const fields = Object.assign(ownFields(value, ['constructor', 's', 'e', 'd']), { $text: value.valueOf() });
      if (made === base) return fields;
      return Object.assign(fields, { $settings: Object.fromEntries(SETTINGS.map((name) => [name, made[name]])) });
    },
    join: ({ $text, $settings, ...added }) =>
      withFields(new ($settings ? cloneWith($settings) : base)($text as string), added),
  };
}
