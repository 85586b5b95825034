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
export function flagIn(text: string): boolean | undefined {
  return FLAGS.get(text.toLowerCase());
}
