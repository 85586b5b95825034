import { BoundedMap } from '../../support/collections.js';
import { ownValue, type Class } from '../../support/objects.js';
import { hasMembers, ownFields, withFields, type Adapter, type Fields } from '../classes/adapters.js';

// The adapters of classes that stand for one id, number or time.

const SETTINGS = ['precision', 'rounding', 'toExpNeg', 'toExpPos', 'minE', 'maxE', 'modulo', 'crypto'];
const MOST_CLONES = 100;

const MOMENT_FIELDS = ['_isAMomentObject', '_i', '_f', '_l', '_strict', '_tzm', '_isUTC', '_offset', '_pf', '_d', '_z'];
const DURATION_FIELDS = ['_milliseconds', '_days', '_months', '_data'];
const UNNAMED_ZONE = { fault: 'is a moment whose time zone has no name', cure: 'use a Date, or its text' };

// A Duration is not among them: its text gives 1.5 seconds for 1,500 milliseconds.
const BY_TEXT = /^Temporal\.(?:Instant|ZonedDateTime|Plain(?:Date|Time|DateTime|YearMonth|MonthDay))$/;
const UNITS = [
  'years',
  'months',
  'weeks',
  'days',
  'hours',
  'minutes',
  'seconds',
  'milliseconds',
  'microseconds',
  'nanoseconds',
];

interface ObjectId {
  toHexString(): string;
}

/** MongoDB's ObjectId. The other BSON classes are nothing but their fields. */
export function objectId(type: Class): Adapter<ObjectId> | undefined {
  if (!hasMembers(type, '_bsontype', 'toHexString', 'getTimestamp')) return undefined;
  return {
    library: 'bson',
    type,
    covers: type,
    fields: () => ['hex'],
    split: (id) => ({ hex: id.toHexString() }),
    join: ({ hex }) => Reflect.construct(type, [String(hex)]),
  };
}

interface DecimalClass extends Fields {
  new (text: string): Decimal;
  clone(settings: unknown): DecimalClass;
}

interface Decimal {
  constructor: DecimalClass;
  valueOf(): string;
}

/** decimal.js, and Prisma's copy of it. A number made by `Decimal.clone()` keeps that clone's precision and rounding. */
export function decimal(type: Class): Adapter<Decimal> | undefined {
  if (!hasMembers(type, 'toSignificantDigits', 'toDecimalPlaces', 'naturalLogarithm')) return undefined;
  const base = type.prototype.constructor as DecimalClass;
  const clones = new BoundedMap<string, DecimalClass>(MOST_CLONES);
  const cloneWith = (settings: unknown): DecimalClass => {
    const key = JSON.stringify(settings);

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

/** bignumber.js, whose numbers Prisma 8 reads. Its source does not show its fields, so listing the class is not enough. */
export function bigNumber(type: Class): Adapter | undefined {
  if (!hasMembers(type, '_isBigNumber', 'shiftedBy', 'toFormat')) return undefined;
  return {
    library: 'bignumber',
    type,
    covers: type,
    // Each `BigNumber.clone()` is a class with the same source, and rounds in its own way.
    identity: JSON.stringify((type as Class & { config(): object }).config()),
    fields: () => ['s', 'e', 'c'],
    split: (value) => ownFields(value),
    join: (fields) => withFields(Object.create(type.prototype), fields),
  };
}

interface Moment {
  _z?: { name: string } | null;
  _f?: unknown;
  locale(name?: string): unknown;
  tz(name: string): unknown;
}

/** A moment or a duration. Its locale and time zone belong to the library, so they are kept by name. */
export function moment(type: Class): Adapter<Moment> | undefined {
  const isMoment = hasMembers(type, 'localeData', 'creationData', 'utcOffset');
  if (!isMoment && !hasMembers(type, 'localeData', 'humanize', 'asMilliseconds')) return undefined;
  // The `moment` function shares the prototype, and may stand for the class in `types`.
  const own = type.prototype.constructor as Class;
  return {
    library: 'moment',
    type: own,
    covers: own,
    fields: () => [...MOMENT_FIELDS, ...DURATION_FIELDS, '_isValid', '_isDSTShifted', '_a', '_locale'],
    problem: ({ _z }) => (_z && typeof _z.name !== 'string' ? UNNAMED_ZONE : undefined),
    split: splitMoment,
    join({ _locale, _z, ...fields }) {
      const made = withFields<Moment>(Object.create(own.prototype), fields);
      made.locale(_locale as string);
      if (made.locale() !== _locale) throw new RangeError('The locale of a stored moment is not loaded.');
      if (typeof _z === 'string') made.tz(_z);
      else if (_z === null) made._z = null;
      if (_z && !made._z) throw new RangeError('The time zone of a stored moment is not loaded.');
      return made;
    },
  };
}

function splitMoment(value: Moment): Fields {
  // `moment.ISO_8601` as a format is a function, and has done its work.
  const hasFunction = [value._f].flat().some((format) => typeof format === 'function');
  const fields = ownFields(value, hasFunction ? ['_f', '_locale', '_z'] : ['_locale', '_z']);
  fields._locale = value.locale();
  if (value._z !== undefined) fields._z = value._z?.name ?? null;
  return fields;
}

interface Temporal {
  toJSON(): string;
}

/** A Temporal value, the engine's or a polyfill's. Neither keeps its state in fields. */
export function temporal(type: Class): Adapter<Temporal> | undefined {
  const tag = ownValue(type.prototype as object, Symbol.toStringTag);
  const isDuration = tag === 'Temporal.Duration';
  if (!isDuration && !(typeof tag === 'string' && BY_TEXT.test(tag))) return undefined;
  const stateOf = (value: Temporal): unknown =>
    isDuration ? Object.fromEntries(UNITS.map((unit) => [unit, Reflect.get(value, unit)])) : value.toJSON();
  return {
    library: 'temporal',
    type,
    covers: type,
    fields: () => ['$state'],
    // Both polyfills add a text for debuggers.
    split: (value) => Object.assign(ownFields(value, ['_repr_', '_str_']), { $state: stateOf(value) }),
    join: ({ $state, ...added }) =>
      withFields((type as Class & { from(state: unknown): Temporal }).from($state), added),
  };
}
