import { ownFields, withFields, type Adapter, type Fields } from '../classes/adapter.js';
import type { Class } from '../classes/types.js';
import { hasMembers } from './members.js';

interface Moment {
  _z?: { name: string } | null;
  _f?: unknown;
  locale(name?: string): unknown;
  tz(name: string): unknown;
}

const MOMENT_FIELDS = ['_isAMomentObject', '_i', '_f', '_l', '_strict', '_tzm', '_isUTC', '_offset', '_pf', '_d', '_z'];
const DURATION_FIELDS = ['_milliseconds', '_days', '_months', '_data'];
const UNNAMED_ZONE = { fault: 'is a moment whose time zone has no name', cure: 'use a Date, or its text' };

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
    split,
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

function split(value: Moment): Fields {
  // `moment.ISO_8601` as a format is a function, and has done its work.
  const hasFunction = [value._f].flat().some((format) => typeof format === 'function');
  const fields = ownFields(value, hasFunction ? ['_f', '_locale', '_z'] : ['_locale', '_z']);
  fields._locale = value.locale();
  if (value._z !== undefined) fields._z = value._z?.name ?? null;
  return fields;
}
