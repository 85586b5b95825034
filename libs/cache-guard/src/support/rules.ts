import { inspect } from 'node:util';
import { toMs } from './clock.js';
import { CacheGuardError } from './errors.js';

/** What one option may hold. */
export interface Rule {
  /** Ends the sentence "it must be …". */
  readonly expected: string;
  accepts(value: unknown): boolean;
  /** Where the value may come from the environment: what such text means. The result must still be accepted. */
  readonly fromText?: (text: string) => unknown;
  /** The rules of its fields, where the value is an object. */
  readonly fields?: Rules;
  /** The value may hold a password, so errors do not repeat it. */
  readonly secret?: boolean;
}

/** The known options of one object, by name. */
export type Rules = ReadonlyMap<string, Rule>;

/** Collects rules by option name. */
export function rules(byName: Record<string, Rule>, ...inherited: Rules[]): Rules {
  return new Map([...inherited.flatMap((more) => [...more]), ...Object.entries(byName)]);
}

/** Makes a rule from its description and its test. */
export function rule(expected: string, accepts: (value: unknown) => boolean): Rule {
  return { expected, accepts };
}

/** Makes the rule of a number, which may be given as decimal text. */
export function numeric(expected: string, accepts: (value: number) => boolean): Rule {
  return { expected, accepts: (value) => typeof value === 'number' && accepts(value), fromText: numberIn };
}

function duration(expected: string, accepts: (ms: number) => boolean): Rule {
  return { expected, accepts: (value) => accepts(toMs(value)), fromText: toMs };
}

function either(...choices: Rule[]): Rule {
  const accepts = (value: unknown): boolean => choices.some((choice) => choice.accepts(value));
  const readers = choices.flatMap((choice) => choice.fromText ?? []);
  return {
    expected: choices.map((choice) => choice.expected).join(', or '),
    accepts,
    fromText: readers.length > 0 ? (text) => [text, ...readers.map((read) => read(text))].find(accepts) : undefined,
    fields: choices.find((choice) => choice.fields)?.fields,
  };
}

/** Whether the value can be an options object. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The common rules. */
export const is = {
  boolean: { ...rule('true or false', (value) => typeof value === 'boolean'), fromText: flagIn },
  function: rule('a function', (value) => typeof value === 'function'),
  text: rule('a string that is not empty', (value) => typeof value === 'string' && value !== ''),
  texts: rule('an array of strings', (value) => Array.isArray(value) && value.every((t) => typeof t === 'string')),
  duration: duration("a duration such as 500, '30s' or '5 min'", (ms) => ms >= 0),
  positiveDuration: duration("a duration above zero, such as 500, '30s' or '5 min'", (ms) => ms > 0),
  positiveNumber: numeric('a number above zero', (value) => Number.isFinite(value) && value > 0),
  integerFrom: (least: number): Rule =>
    numeric(`a whole number of ${least} or more`, (value) => Number.isSafeInteger(value) && value >= least),
  numberBetween: (least: number, most: number): Rule =>
    numeric(`a number from ${least} to ${most}`, (value) => value >= least && value <= most),
  oneOf: (...choices: unknown[]): Rule =>
    rule(choices.map((choice) => inspect(choice)).join(' or '), (value) => choices.includes(value)),
  object: (fields: Record<string, Rule>, required: string[] = []): Rule => ({
    expected: required.length > 0 ? `an object with ${required.join(' and ')}` : 'an object',
    accepts: (value) => isRecord(value) && required.every((name) => value[name] !== undefined),
    fields: rules(fields),
  }),
  either,
};

/** The error for one bad option: it names the option, its value and where it was given. */
export function invalidOption(where: string, option: string, value: unknown, problem: string): CacheGuardError {
  const shown = inspect(value, { depth: 0, breakLength: Infinity, maxStringLength: 80, maxArrayLength: 5 });
  // A misspelt `redis` option still holds its password.
  const safe = shown.replace(/\/\/\S*@/g, '//***@').replace(/(password: )('.*?'|".*?")/gi, '$1***');
  return new CacheGuardError('INVALID_OPTION', `Option "${option}" of ${where} is ${safe}: ${problem}.`);
}

/**
 * The options, with text turned into the numbers and flags that it spells. Throws for the first one that is unknown or
 * breaks its rule. `undefined` counts as not given. The object is copied if anything changes, and never written to.
 */
export function parseOptions<Options>(options: unknown, known: Rules, where: string, prefix = ''): Options {
  if (!isRecord(options)) throw invalidOption(where, 'options', options, 'it must be an object');
  const given = options.constructor === Object ? options : plainCopyOf(options, known);
  let parsed = given;
  for (const name in given) {
    const value = given[name];
    const wanted = known.get(name);
    if (wanted === undefined) {
      const problem = `there is no such option; the known ones are ${[...known.keys()].join(', ')}`;
      throw invalidOption(where, prefix + name, value, problem);
    }
    if (value === undefined || (wanted.fields === undefined && wanted.accepts(value))) continue;
    const meant = parseOption(value, wanted, where, prefix + name);
    if (meant !== value) parsed = { ...plainCopyOf(parsed, known), [name]: meant };
  }
  return parsed as Options;
}

function parseOption(value: unknown, wanted: Rule, where: string, option: string): unknown {
  let meant = value;
  if (wanted.fields && isRecord(value)) meant = parseOptions(value, wanted.fields, where, `${option}.`);
  if (wanted.fromText && typeof value === 'string') {
    // An environment variable that is set but empty counts as not set.
    if (value.trim() === '') return undefined;
    meant = wanted.fromText(value.trim());
  }
  if (wanted.accepts(meant)) return meant;
  throw invalidOption(where, option, wanted.secret ? '(hidden)' : value, `it must be ${wanted.expected}`);
}

/** Unlike a spread, it takes inherited options too, and those that a class has getters for. */
function plainCopyOf(options: Record<string, unknown>, known: Rules): Record<string, unknown> {
  const names = [...Object.keys(options), ...[...known.keys()].filter((name) => name in options)];
  return Object.fromEntries(names.map((name) => [name, options[name]]));
}

const DECIMAL = /^-?\d*\.?\d+$/;
const FLAGS = new Map(Object.entries({ true: true, 1: true, false: false, 0: false }));

/** Options whose numbers and flags may also be text, as `process.env` and `ConfigService` give them. */
export type OrText<Options> = { [Name in keyof Options]: ValueOrText<Options[Name]> };

type ValueOrText<Value> = Value extends number | boolean
  ? Value | string
  : Value extends string | bigint | undefined | readonly unknown[] | ((...args: never) => unknown)
    ? Value
    : OrText<Value>;

/** The number that plain decimal text spells; `NaN` for any other, such as `'1e3'`, `'0x10'` or `''`. */
export function numberIn(text: string): number {
  return DECIMAL.test(text) ? Number(text) : NaN;
}

/** What `'true'`, `'false'`, `'1'` or `'0'` says, in any case; `undefined` for any other text. */
function flagIn(text: string): boolean | undefined {
  return FLAGS.get(text.toLowerCase());
}

/** The most keys, tags or ids that one call takes. */
export const MOST_ITEMS = 250_000;

/** Refuses a list that is too long, before anything is done with it. */
export function checkListSize(size: number, where: string): void {
  if (size <= MOST_ITEMS) return;
  throw new CacheGuardError(
    'INVALID_USAGE',
    `One call takes at most ${MOST_ITEMS} keys, tags or ids, but ${where} was given ${size}. Split the list.`,
  );
}
