/*
 * The tags through which a change finds the entries that read its table. They are a stored format.
 *
 *   pg:public.posts                        unknown rows changed; every reader of the table carries this one
 *   pg:public.posts:insert                 a row was inserted
 *   pg:public.posts:delete                 a row was deleted
 *   pg:public.posts:update                 a row was updated
 *   pg:public.posts:update:title           ... and its title changed
 *   pg:public.posts:id=5feceb66ff          a row began or ceased to have this id
 *   pg:public.posts:id=5feceb66ff:update   a row that had this id was updated or deleted
 *   pg:public.posts:id=5feceb66ff:update:title
 *
 * Both sides spell a tag with the same functions. So names or values that collide cost a reload, and lose nothing.
 * core/model/tracked-tags.ts puts them into words.
 */
import { hash } from 'node:crypto';

/** Past this many changed columns, an update counts as a row that left and came, which takes fewer tags. */
const MOST_CHANGED_COLUMNS = 4;
const HASH_LENGTH = 10;

/** What the triggers recorded of a row's key columns, by the column's name. */
type KeyValues = Readonly<Record<string, string | null>>;

/** The change of one row, or of unknown ones. */
export interface RowChange {
  /** `"schema"."table"`. A partition counts as its root. */
  readonly table: string;
  readonly kind: 'insert' | 'update' | 'delete' | 'unknown';
  readonly old?: KeyValues | undefined;
  readonly new?: KeyValues | undefined;
  /** The columns that an update changed. For another change, the keys of a row whose foreign keys were not checked. */
  readonly changed?: readonly string[] | undefined;
}

/** Stands for a table in the change of a function, type or operator. */
export const ANY_TABLE = '*';

const label = (name: string): string => name.toLowerCase().replace(/[^\p{L}\p{N}_.*]/gu, (c) => (c === '"' ? '' : '_'));

/** The tag for unknown rows, which every reader of the table carries. Its other tags begin with it. */
export const tableTag = (table: string): string => `pg:${label(table)}`;

/** The beginning of the tags of one key column, for {@link valueTag}. */
export const keyPrefix = (table: string, column: string): string => `${tableTag(table)}:${label(column)}=`;

/** The tag for a row that gains or loses a value, which is given as the triggers record it. */
export const valueTag = (prefix: string, recorded: string): string =>
  prefix + hash('sha256', recorded).slice(0, HASH_LENGTH);

/** What follows a table's tag for an insert. */
export const INSERT = ':insert';
/** What follows a table's tag for a delete. */
export const DELETE = ':delete';
/** What follows a table's or a value's tag for an update of any column. */
export const UPDATE = ':update';
/** What follows a table's or a value's tag for an update of this column. */
export const updateOf = (column: string): string => `${UPDATE}:${label(column)}`;

/** The tags of a reader that depends on all of a table. */
export function tagsOfTable(table: string): string[] {
  return ['', INSERT, DELETE, UPDATE].map((suffix) => tableTag(table) + suffix);
}

/** The tags that a change invalidates. */
export function tagsOfChange({ table, kind, old = {}, new: now = {}, changed = [] }: RowChange): string[] {
  const whole = tableTag(table);
  if (kind === 'unknown') return [whole];
  const updates = [UPDATE, ...changed.map(updateOf)];
  const own = kind === 'update' ? [] : [kind === 'insert' ? INSERT : DELETE];
  // Readers that trust a foreign key ignore the inserts and deletes of a parent, but not the updates of its key.
  const tags = [...own, ...(kind === 'update' || changed.length > 0 ? updates : [])].map((suffix) => whole + suffix);
  const add = (column: string, value: string | null | undefined, suffixes: string[]): void => {
    // NULL equals nothing, so nobody reads by it.
    if (typeof value !== 'string') return;
    const tag = valueTag(keyPrefix(table, column), value);
    for (const suffix of suffixes) tags.push(tag + suffix);
  };
  for (const [column, value] of Object.entries(old)) {
    const stays = value === now[column] && changed.length <= MOST_CHANGED_COLUMNS;
    add(column, value, stays ? updates : ['', UPDATE]);
  }
  for (const [column, value] of Object.entries(now)) if (value !== old[column]) add(column, value, ['']);
  return tags;
}
