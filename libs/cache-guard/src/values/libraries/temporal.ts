import { ownFields, withFields, type Adapter } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { ownValue } from '../encode/properties.js';

interface Temporal {
  toJSON(): string;
}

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
