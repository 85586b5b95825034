import { IGNORED_CONTEXT_RULE, type IgnoredContext } from '../../inputs/neutral.js';
import { is, rule, type Rule } from '../../support/rules.js';
import { NEUTRAL_NAMES } from './neutral-names.js';

/** More names, or prefixes that end in `*`, that do not split a private response unless its handler reads them. */
export interface IgnoreOptions {
  /** Request headers, in any case. */
  headers?: readonly string[];
  /** Cookies. */
  cookies?: readonly string[];
  /** Query parameters. */
  query?: readonly string[];
  /** Parts of the async context that split nothing even if they are read. These are whole names, or storages. */
  context?: IgnoredContext;
}

// A lone `*` would take in the credentials.
const names = rule(
  "an array of names, or of prefixes such as 'x-edge-*'",
  (value) => is.texts.accepts(value) && (value as string[]).every((name) => /^[^*]+\*?$/.test(name)),
);

/** The validation rule for `ignore`. */
export const IGNORE_RULE: Rule = is.object({
  headers: names,
  cookies: names,
  query: names,
  context: IGNORED_CONTEXT_RULE,
});

/** A set of names and prefixes. */
export class NameList {
  private readonly names: ReadonlySet<string>;
  private readonly prefixes: readonly string[];

  constructor(patterns: readonly string[]) {
    this.names = new Set(patterns);
    this.prefixes = patterns.filter((pattern) => pattern.endsWith('*')).map((pattern) => pattern.slice(0, -1));
  }

  has(name: string): boolean {
    return this.names.has(name) || this.prefixes.some((prefix) => name.startsWith(prefix));
  }
}

/** The neutral headers, cookies and query parameters of one app: the built-in ones, and those of `ignore`. */
export class Ignored {
  readonly headers: NameList;
  readonly cookies: NameList;
  readonly query: NameList;

  constructor({ headers = [], cookies = [], query = [] }: IgnoreOptions = {}) {
    this.headers = new NameList([...NEUTRAL_NAMES.headers, ...headers.map((name) => name.toLowerCase())]);
    this.cookies = new NameList([...NEUTRAL_NAMES.cookies, ...cookies]);
    this.query = new NameList([...NEUTRAL_NAMES.query, ...query]);
  }
}
