import type { Cache } from '../core/cache.js';
import type { DatabaseConnection } from '../core/transactions/database-connection.js';
import { controlOf, hasUnknownCall, isScript, startingWith, startsAsRead } from '../core/transactions/statements.js';
import type { Answer, AnswerListener } from '../databases/hooks.js';
import { isOwnClient, type PostgresConnection } from './connection.js';
import type { Tracker } from './track/tracker.js';
import type { PostgresWatcher } from './watcher.js';

const OTHER_READ = startingWith('with|values|table|explain|declare|fetch|move|close|reset|discard|deallocate|listen');
const WRITING_WORD = /\b(?:insert|update|delete|merge|execute)\b/i;
/** Strings, comments, and quoted names that no parenthesis follows. Any word may stand in those. */
const QUOTED = /'[^']*'|("[^"]*"\s*\()|"[^"]*"|--.*|\/\*[^]*?(?:\*\/|$)/g;
/** Dollar quotes and an escaped apostrophe would make {@link QUOTED} misjudge where a string ends. */
const UNUSUAL_QUOTE = /\$(?:[a-z_\x80-\uffff][\w\x80-\uffff]*)?\$|\\'/i;
/** A longer text may overflow the stack of a regular expression. */
const LONGEST_STRIPPED = 100_000;
/** What may stand before a parenthesis, and is no function that could write. Built-in and stable ones cannot. */
const HARMLESS_NAMES = `SELECT word::name AS name FROM pg_catalog.pg_get_keywords()
  UNION SELECT proname FROM pg_catalog.pg_proc
  UNION SELECT typname FROM pg_catalog.pg_type WHERE typtype = 'b'
  EXCEPT SELECT proname FROM pg_catalog.pg_proc JOIN pg_catalog.pg_language language ON language.oid = prolang
    WHERE provolatile = 'v' AND lanname NOT IN ('internal', 'c')`;

/** Follows the app's own statements: what its loads read, if there is a `tracker`, and when it has committed a write. */
export function followStatements(cache: Cache, watcher: PostgresWatcher, tracker: Tracker | undefined): AnswerListener {
  const writes = new WriteDetector(watcher.connection);
  watcher.schemaChanged.subscribe(() => void writes.learn());
  const uncommitted = new WeakSet<DatabaseConnection>();

  function hasCommitted({ connection, text }: Answer): boolean {
    // A loader's functions are taken not to write, or each of its loads could make others wait.
    if (cache.scope.parent() ? writes.isWrite(text) : writes.isWriteOrCallsWriter(text)) uncommitted.add(connection);
    if (!uncommitted.has(connection)) return false;
    return (!connection.isInTransaction || controlOf(text) === 'commit') && uncommitted.delete(connection);
  }

  return (answer, held) => {
    if (isOwnClient(answer.client)) return held;
    const reading = tracker?.read(answer);
    // A stream has no result that could be held back.
    const writing = hasCommitted(answer) ? cache.ownWrites.committed(answer.ask !== undefined) : undefined;
    if (!held && !reading && !writing) return void cache.tracking.handOver();
    return Promise.all([held, reading, writing]).then(() => cache.tracking.handOver());
  };
}

/**
 * Tells the app's writes from its reads. A read that is taken for a write makes readers wait for a poll, so this raises
 * fewer false alarms than the core's `mayWrite`: it knows PostgreSQL's quoting, and its functions.
 */
export class WriteDetector {
  private harmless: ReadonlySet<string> = new Set();

  constructor(private readonly connection: Pick<PostgresConnection, 'rows'>) {}

  /** Reads the names of the database's functions. Until then, any call may write. It never rejects. */
  async learn(): Promise<void> {
    const rows = await this.connection.rows<{ name: string }>(HARMLESS_NAMES).catch(() => undefined);
    if (rows) this.harmless = new Set(rows.map(({ name }) => name));
  }

  /** Whether the text may change a row by itself, whatever its functions do. */
  isWrite(text: string): boolean {
    return inCode(text, writesItself);
  }

  /** Whether the text may change a row by itself, or calls a function that may. */
  isWriteOrCallsWriter(text: string): boolean {
    return inCode(text, (code) => writesItself(code) || hasUnknownCall(code, this.harmless));
  }
}

/** Whether a test may hold outside strings and comments. Removing those is slow, and most reads fail the test anyway. */
function inCode(text: string, test: (code: string) => boolean): boolean {
  if (!test(text)) return false;
  return text.length > LONGEST_STRIPPED || UNUSUAL_QUOTE.test(text) || test(text.replace(QUOTED, ' $1'));
}

function writesItself(text: string): boolean {
  if (isScript(text)) return text.split(';').some((part) => part.trim() !== '' && writesItself(part));
  return !startsAsRead(text) && (!OTHER_READ.test(text) || WRITING_WORD.test(text));
}
