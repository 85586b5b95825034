import type { TrackingInfo } from '../telemetry/explanation.js';

/*
 * Tells in words what the tags of the `track` option stand for. postgres/track/tags.ts spells them.
 *
 * Why a load was widened or untracked is a tag too, which nothing invalidates. So it reaches Redis, the other instances
 * and the entries that are built from this one, as every tag does.
 */

const WIDENED = 'cache-guard:widened:';
const UNTRACKED = 'cache-guard:untracked:';
const ROW_TAG = /^pg:(\*|[^:.]+\.[^:]+)(?::([^:=]+)=([\da-f]+))?(?::(insert|delete|update)(?::([^:]+))?)?$/;
const NEEDLESS_QUOTES = /"([a-z_][a-z\d_]*)"/g;

/** The changes that some tags stand for, in the same rows. */
class Changes {
  private readonly events = new Set<string>();
  private readonly columns = new Set<string>();

  constructor(
    readonly table: string,
    /** The rows are those with one value in this column. Without it, they are all rows. */
    readonly key: string | undefined,
  ) {}

  add(event: string | undefined, column: string | undefined): void {
    const { key, events, columns } = this;
    if (column !== undefined) columns.add(column);
    else if (key === undefined) events.add(event!);
    else if (event !== undefined) events.add('delete').add('update');
    else {
      // A row gains or loses the value.
      events.add('insert').add('delete');
      columns.add(key);
    }
  }

  /** Such as `insert, delete, update of id, title`. With `namesColumns`, they are named beside any update too. */
  text(namesColumns = false): string {
    const { events, columns } = this;
    const words = ['insert', 'delete'].filter((event) => events.has(event));
    if (columns.size > 0 && (namesColumns || !events.has('update'))) {
      words.push(`update of ${[...columns].sort().join(', ')}`);
    } else if (events.has('update')) words.push('update');
    return words.join(', ');
  }
}

/** The tag that says where an entry depends on more rows than its load read. */
export const widenedTag = (note: string): string => WIDENED + note;

/** The tag that says why one of a load's statements was not tracked. */
export const untrackedTag = (reason: string): string => UNTRACKED + reason;

/** Whether {@link widenedTag} or {@link untrackedTag} made this tag. */
export const isNoteTag = (tag: string): boolean => tag.startsWith(WIDENED) || tag.startsWith(UNTRACKED);

/** Whether tracking made this tag, and not the user. */
export const isTrackedTag = (tag: string): boolean => ROW_TAG.test(tag) || isNoteTag(tag);

/** What tracking has noted in an entry's tags. Rows that depend on the same changes share a line, and no value shows. */
export function trackingOf(tags: readonly string[]): TrackingInfo {
  const notes = (prefix: string): string[] =>
    tags.flatMap((tag) => (tag.startsWith(prefix) ? tag.slice(prefix.length).replace(NEEDLESS_QUOTES, '$1') : []));
  const parts = { dependsOn: linesOf(tags), widened: notes(WIDENED), untracked: notes(UNTRACKED) };
  const found = Object.entries(parts).filter(([, lines]) => lines.length > 0);
  return Object.fromEntries(found.map(([name, lines]) => [name, [...new Set(lines)].sort()]));
}

/** The tables that these tags are about, each with what an invalidation of the tags says has happened to it. */
export function changesByTable(tags: readonly string[]): Map<string, string> {
  const { tables, whole, rows } = parse(tags);
  // The tags of single rows cannot tell an insert from a delete, so they count only where they come alone.
  const textOf = (table: string): string =>
    whole.has(table) ? 'any rows, or its definition' : (rows.get(table)?.text(true) ?? 'some rows');
  return new Map([...tables].sort().map((table) => [table, textOf(table)]));
}

function linesOf(tags: readonly string[]): string[] {
  const { tables, rows } = parse(tags);
  const groups = new Map<string, { changes: Changes; values: number }>();
  for (const changes of rows.values()) {
    const name = [changes.table, changes.key, changes.text()].join(':');
    groups.set(name, { changes, values: (groups.get(name)?.values ?? 0) + 1 });
    tables.delete(changes.table);
  }
  const lines = Array.from(groups.values(), ({ changes, values }) => {
    const { table, key } = changes;
    const which = key === undefined ? 'any row' : `rows by ${key} (${values} ${values === 1 ? 'value' : 'values'})`;
    return `${table}, ${which}: ${changes.text()}`;
  });
  // What is left are views, and tables whose rows have no effect on the result.
  return [...lines, ...Array.from(tables, (table) => `${table === '*' ? 'functions and types' : table}: definition`)];
}

/** `whole` has the tables whose tag for unknown rows is there. In `rows`, all rows of a table are under its name. */
function parse(tags: readonly string[]): { tables: Set<string>; whole: Set<string>; rows: Map<string, Changes> } {
  const found = { tables: new Set<string>(), whole: new Set<string>(), rows: new Map<string, Changes>() };
  for (const tag of tags) {
    const [, table, key, value, event, column] = ROW_TAG.exec(tag) ?? [];
    if (table === undefined) continue;
    found.tables.add(table);
    if (key === undefined && event === undefined) found.whole.add(table);
    else {
      const name = key === undefined ? table : `${table}:${key}=${value}`;
      if (!found.rows.has(name)) found.rows.set(name, new Changes(table, key));
      found.rows.get(name)!.add(event, column);
    }
  }
  return found;
}
