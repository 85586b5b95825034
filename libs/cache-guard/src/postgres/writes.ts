import { isScript, startingWith, startsAsRead } from '../core/transactions/statements.js';
import type { Connection } from './connection.js';

const OTHER_READ = startingWith('with|values|table|explain|declare|fetch|move|close|reset|discard|deallocate|listen');
const WRITING_WORD = /\b(?:insert|update|delete|merge|execute)\b/i;
/** Strings, comments, and quoted names that no parenthesis follows. Any word may stand in those. */
const QUOTED = /\b[eE]'[^'\\]*(?:\\[^][^'\\]*)*'|'[^']*'|("[^"]*"\s*\()|"[^"]*"|--.*|\/\*[^]*?(?:\*\/|$)/g;
/** An apostrophe between dollar quotes would be taken for the start of a string. */
const DOLLAR_QUOTE = /\$(?:[a-z_\x80-\uffff][\w\x80-\uffff]*)?\$/i;
/** A longer text may overflow the stack of a regular expression. */
const LONGEST_STRIPPED = 100_000;
/** Matches at a parenthesis, and gives the name before it. One after `AS`, `WITH` or a subquery is an alias. */
const NAME_BEFORE = /(?<=(\b(?:as|with|recursive)\s+|\)\s*)?(?:"([^"]*)"|([\w$\x80-\uffff]+))\s*)\(/iy;
/** What may stand before a parenthesis, and is no function that could write. Built-in and stable ones cannot. */
const HARMLESS_NAMES = `SELECT word::name AS name FROM pg_catalog.pg_get_keywords()
  UNION SELECT proname FROM pg_catalog.pg_proc
  UNION SELECT typname FROM pg_catalog.pg_type WHERE typtype = 'b'
  EXCEPT SELECT proname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language language ON language.oid = prolang
    WHERE provolatile = 'v' AND lanname NOT IN ('internal', 'c')`;

/** Tells the app's writes from its reads. A read that is taken for a write makes readers wait for a poll. */
export class Writes {
  private harmless: ReadonlySet<string> = new Set();

  constructor(private readonly connection: Pick<Connection, 'rows'>) {}

  /** Reads the names of the database's functions. Until then, any call may write. It never rejects. */
  async learn(): Promise<void> {
    const rows = await this.connection.rows<{ name: string }>(HARMLESS_NAMES).catch(() => undefined);
    if (rows) this.harmless = new Set(rows.map(({ name }) => name));
  }

  /** Whether the text may change a row by itself, whatever its functions do. */
  isWrite(text: string): boolean {
    return inCode(text, writesItself);
  }

  /** Whether it may do that, or calls a function that may. */
  mayWrite(text: string): boolean {
    return inCode(text, (code) => writesItself(code) || this.callsWriter(code));
  }

  private callsWriter(text: string): boolean {
    for (let at = text.indexOf('('); at >= 0; at = text.indexOf('(', at + 1)) {
      // eslint-disable-next-line no-restricted-syntax -- The pattern is our own, and `lastIndex` is how it is placed.
      NAME_BEFORE.lastIndex = at;
      const [, alias, quoted, bare] = NAME_BEFORE.exec(text) ?? [];
      const name = quoted ?? bare?.toLowerCase();
      if (name !== undefined && !alias && !this.harmless.has(name)) return true;
    }
    return false;
  }
}

/** Whether a test may hold outside strings and comments. Removing those is slow, and most reads fail the test anyway. */
function inCode(text: string, test: (code: string) => boolean): boolean {
  if (!test(text)) return false;
  return text.length > LONGEST_STRIPPED || DOLLAR_QUOTE.test(text) || test(text.replace(QUOTED, ' $1'));
}

function writesItself(text: string): boolean {
  if (isScript(text)) return text.split(';').some((part) => part.trim() !== '' && writesItself(part));
  return !startsAsRead(text) && (!OTHER_READ.test(text) || WRITING_WORD.test(text));
}
