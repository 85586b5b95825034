import { inspect } from 'node:util';
import { toMs } from './duration.js';
import { CacheGuardError } from './errors.js';

/** What one option may hold. */
export interface Rule {
  /** Ends the sentence "it must be …". */
  readonly expected: string;
  accepts(value: unknown): boolean;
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

/** Whether the value can be an options object. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The common rules. */
export const is = {
  boolean: rule('true or false', (value) => typeof value === 'boolean'),
  function: rule('a function', (value) => typeof value === 'function'),
  text: rule('a string that is not empty', (value) => typeof value === 'string' && value !== ''),
  texts: rule('an array of strings', (value) => Array.isArray(value) && value.every((t) => typeof t === 'string')),
  duration: rule("a duration such as 500, '30s' or '5 min'", (value) => toMs(value) >= 0),
  positiveDuration: rule("a duration above zero, such as 500, '30s' or '5 min'", (value) => toMs(value) > 0),
  positiveNumber: rule('a number above zero', (value) => Number.isFinite(value) && (value as number) > 0),
  integerFrom: (least: number): Rule =>
    rule(`a whole number of ${least} or more`, (value) => Number.isSafeInteger(value) && (value as number) >= least),
  numberBetween: (least: number, most: number): Rule =>
    rule(`a number from ${least} to ${most}`, (value) => typeof value === 'number' && value >= least && value <= most),
  oneOf: (...choices: unknown[]): Rule =>
    rule(choices.map((choice) => inspect(choice)).join(' or '), (value) => choices.includes(value)),
  object: (fields: Record<string, Rule>, required: string[] = []): Rule => ({
    expected: required.length > 0 ? `an object with ${required.join(' and ')}` : 'an object',
    accepts: (value) => isRecord(value) && required.every((name) => value[name] !== undefined),
    fields: rules(fields),
  }),
  either: (...choices: Rule[]): Rule => ({
    expected: choices.map((choice) => choice.expected).join(', or '),
    accepts: (value) => choices.some((choice) => choice.accepts(value)),
    fields: choices.find((choice) => choice.fields)?.fields,
  }),
};

/** The error for one bad option: it names the option, its value and where it was given. */
export function invalidOption(where: string, option: string, value: unknown, problem: string): CacheGuardError {
  const shown = inspect(value, { depth: 0, breakLength: Infinity, maxStringLength: 80, maxArrayLength: 5 });
  // A misspelt `redis` option still holds its password.
  const safe = shown.replace(/\/\/\S*@/g, '//***@').replace(/(password: )('.*?'|".*?")/gi, '$1***');
  return new CacheGuardError('INVALID_OPTION', `Option "${option}" of ${where} is ${safe}: ${problem}.`);
}

/** Throws for the first option that is unknown or breaks its rule. `undefined` counts as not given. */
export function checkOptions(options: unknown, known: Rules, where: string, prefix = ''): void {
  if (!isRecord(options)) throw invalidOption(where, 'options', options, 'it must be an object');
  for (const name in options) {
    const value = options[name];
    const wanted = known.get(name);
    if (wanted === undefined) {
      const problem = `there is no such option; the known ones are ${[...known.keys()].join(', ')}`;
      throw invalidOption(where, prefix + name, value, problem);
    }
    if (value === undefined) continue;
    if (!wanted.accepts(value)) {
      throw invalidOption(where, prefix + name, wanted.secret ? '(hidden)' : value, `it must be ${wanted.expected}`);
    }
    if (wanted.fields && isRecord(value)) checkOptions(value, wanted.fields, where, `${prefix}${name}.`);
  }
}
