/* Turns the rules of a shape, and the values and rows of one statement, into tags. This runs for every statement. */
import { keyOf } from '../schema/trigger-function.js';
import { EACH, type Constant, type Path } from './model.js';
import type { Names, TrackedTable } from './names.js';
import type { Bound, ScanRule, Shown } from './rules.js';
import type { Slot, SlotValue } from './shape.js';
import { spellGiven, spellShown, type KeyType } from './spelling.js';
import { DELETE, INSERT, UPDATE, keyPrefix, tableTag, tagsOfTable, updateOf, valueTag } from './tags.js';

/** A result with more rows than this is not looked at. */
export const MOST_ROWS = 5000;
/** The most values in a bound. Each tag costs on every Redis hit. */
const MOST_VALUES = 1000;
/** The most shown rows that are told apart within a bound. */
const MOST_ROWS_IN_BOUND = 100;
/** Past either of these, a row counts as changed whichever of its columns did. */
const MOST_COLUMNS = 8;
const MOST_COLUMN_TAGS = 200;
const MOST_TAGS = 4000;

/** A column of a result, as PostgreSQL described it. */
export interface Field {
  /** The key under which a row that is an object holds it. */
  readonly name: string;
  /** The oid of the table or view that it comes from, or 0. */
  readonly tableID: number;
}

/** A statement that a load has sent. */
export interface SentStatement {
  readonly text: string;
  /** The parameters, as the app gave them to the driver. */
  readonly values?: readonly unknown[] | undefined;
  readonly fields?: readonly Field[] | undefined;
  /** All rows of the result, as objects or arrays. Never some of them. */
  readonly rows?: readonly unknown[] | undefined;
}

/** Where a statement depends on more than some rows of a table. */
interface Widening {
  readonly table: string;
  readonly reason: string;
}

/** What a statement's result depends on, or why that cannot be told. */
export type Dependencies =
  | { readonly untracked: string }
  | {
      readonly untracked?: undefined;
      /** They may repeat. */
      readonly tags: string[];
      /** A few that can take their place: those of the columns that it uses, in any row. */
      readonly wideTags: readonly string[];
      /** The tables and views that the tags are about. */
      readonly tables: readonly string[];
      readonly widened: readonly Widening[];
    };

/** How to find the dependencies of the statements of one shape. */
export class Plan {
  private readonly tables: readonly string[];
  private readonly tags: readonly string[];
  private readonly wideTags: readonly string[];
  private readonly widened: readonly Widening[];
  private readonly scans: readonly ScanPlan[];

  constructor(
    { wholeTables, definitions }: Names,
    rules: readonly ScanRule[],
    /** The number of columns that the rules expect in the result. */
    private readonly width: number | undefined,
    /** Tables that it names. One that has no effect on the result may have after a change of the schema. */
    named: readonly TrackedTable[],
    /** Whether it may use the type char(n), to which trailing spaces mean nothing. */
    private readonly hasChar: boolean,
  ) {
    this.tables = [...new Set([...named.map(({ name }) => name), ...wholeTables.keys(), ...definitions])];
    this.tags = this.tables.flatMap((table) => (wholeTables.has(table) ? tagsOfTable(table) : [tableTag(table)]));
    this.widened = Array.from(wholeTables, ([table, reason]) => ({ table, reason }));
    this.scans = rules.flatMap((rule) =>
      rule.tables.filter(({ name }) => !wholeTables.has(name)).map((table) => new ScanPlan(rule, table)),
    );
    this.wideTags = [...new Set([...this.tags, ...this.scans.flatMap((scan) => scan.unbounded.both)])];
  }

  dependenciesOf(statement: SentStatement, slots: readonly Slot[]): Dependencies {
    const { tables, wideTags } = this;
    const values = new Values(statement, slots, statement.fields?.length === this.width, this.hasChar);
    const found = { tags: this.tags.slice(), wideTags, tables, widened: this.widened.slice() };
    for (const scan of this.scans) if (found.tags.length <= MOST_TAGS) scan.addTags(values, found.tags, found.widened);
    if (found.tags.length <= MOST_TAGS) return found;
    if (wideTags.length > MOST_TAGS) return { untracked: `it may read ${tables.length} tables; name their schema` };
    const widened = tables.map((table) => ({ table, reason: 'it would take too many tags' }));
    return { ...found, tags: wideTags.slice(), widened };
  }
}

/** The tags of one bound, less its values. */
interface BoundTags {
  readonly bound: Bound;
  readonly prefix: string;
  readonly form: 'plain' | 'hashed';
  /** What follows a value's tag for the columns of each use; `undefined` if any column counts. */
  readonly deciding: readonly string[] | undefined;
  readonly shown: readonly string[] | undefined;
  readonly both: readonly string[] | undefined;
}

/** A row came or left, or any of its columns changed. */
const ANY_CHANGE = ['', UPDATE];
/** A row that was there changed, or left. */
const ANY_UPDATE = [UPDATE];

/** The tags of one scan in one table. */
class ScanPlan {
  private readonly bounds: readonly BoundTags[];
  private readonly shownRows: readonly BoundTags[];
  /** For when there is no bound, with and without a way to tell the rows that are shown. */
  readonly unbounded: { readonly deciding: readonly string[]; readonly both: readonly string[] };

  constructor(
    private readonly rule: ScanRule,
    private readonly table: TrackedTable,
  ) {
    const { deciding, shown, respellable, columnCount, needsInserts, needsDeletes } = rule;
    const both = [...new Set([...deciding, ...shown])];
    const tagsOf = (bound: Bound): BoundTags => {
      const suffixes = (columns: readonly string[]): string[] | undefined => {
        // A change of the key itself is a row that leaves.
        const others = columns.filter((name) => name !== bound.key || respellable.includes(name));
        const isAll = others.length > 0 && new Set([...columns, bound.key]).size === columnCount;
        return isAll || others.length > MOST_COLUMNS ? undefined : ['', ...others.map(updateOf)];
      };
      const [prefix, form] = [keyPrefix(table.name, bound.key), table.keys.get(bound.key)!];
      return { bound, prefix, form, deciding: suffixes(deciding), shown: suffixes(shown), both: suffixes(both) };
    };
    const ofTable = (columns: readonly string[], withDeletes: boolean): string[] =>
      [
        ...(needsInserts ? [INSERT] : []),
        ...(withDeletes ? [DELETE] : []),
        ...(columns.length === columnCount ? [UPDATE] : columns.map(updateOf)),
      ].map((suffix) => tableTag(table.name) + suffix);
    this.bounds = rule.bounds.map(tagsOf);
    this.shownRows = rule.shownRows.map(tagsOf);
    this.unbounded = {
      deciding: ofTable(deciding, needsDeletes),
      both: ofTable(both, needsDeletes || shown.length > 0),
    };
  }

  addTags(values: Values, tags: string[], widened: Widening[]): void {
    for (const each of this.bounds) {
      const keys = values.of(each.bound, MOST_VALUES);
      if (!keys) continue;
      // Within the bound, it pays to tell the shown rows apart only if some columns choose among them.
      const deciding = fitting(each.deciding, keys);
      const isChosen = deciding !== undefined && deciding.length > 1;
      const isTold = isChosen && this.addShownRows(values, tags, each.bound.variety, MOST_ROWS_IN_BOUND);
      addEach(tags, each, keys, (isTold ? deciding : fitting(each.both, keys)) ?? ANY_CHANGE);
      return;
    }
    const isTold = this.rule.shown.length === 0 || this.addShownRows(values, tags, 0, MOST_VALUES);
    tags.push(...(isTold ? this.unbounded.deciding : this.unbounded.both));
    if (isTold && !this.rule.needsInserts) return;
    const cause =
      this.bounds.length > 0 ? 'its keys are missing, too many or inexact' : 'no equality on an indexed column';
    const reason = isTold ? cause : `${cause}, and the result does not tell its rows by an indexed column`;
    widened.push({ table: this.table.name, reason });
  }

  /** Adds the tags of the rows that are shown, if a key with more variety than this tells them. */
  private addShownRows(values: Values, tags: string[], variety: number, most: number): boolean {
    for (const each of this.shownRows) {
      const keys = each.bound.variety > variety ? values.of(each.bound, most) : undefined;
      if (!keys) continue;
      addEach(tags, each, keys, fitting(each.shown, keys) ?? ANY_UPDATE);
      return true;
    }
    return false;
  }
}

function fitting(suffixes: readonly string[] | undefined, keys: Set<string>): readonly string[] | undefined {
  return suffixes && (suffixes.length <= 2 || suffixes.length * keys.size <= MOST_COLUMN_TAGS) ? suffixes : undefined;
}

function addEach(tags: string[], { prefix, form }: BoundTags, keys: Set<string>, suffixes: readonly string[]): void {
  for (const key of keys) {
    const tag = valueTag(prefix, keyOf(form, key));
    for (const suffix of suffixes) tags.push(tag + suffix);
  }
}

/** The values of one statement and of its result. */
class Values {
  /** How often the statement uses each parameter. */
  private uses: Map<SlotValue, number> | undefined;

  constructor(
    private readonly statement: SentStatement,
    private readonly slots: readonly Slot[],
    private readonly isResultAsExpected: boolean,
    private readonly hasChar: boolean,
  ) {}

  /** The bound's values as they are recorded; `undefined` if there are more than `most`, or one is in doubt. */
  of({ type, values }: Bound, most: number): Set<string> | undefined {
    const found = 'constants' in values ? this.given(values.constants, type) : this.shown(values);
    if (!found) return undefined;
    const keys = new Set<string>();
    for (const value of found) {
      if (value === null) continue;
      const key = 'constants' in values ? spellGiven(type, value) : spellShown(type, value);
      if (key === undefined || keys.add(key).size > most) return undefined;
    }
    return keys.size === 0 && 'mustBeFound' in values && values.mustBeFound ? undefined : keys;
  }

  private given(constants: readonly Constant[], type: KeyType): unknown[] | undefined {
    const found: unknown[] = [];
    for (const { slot, value, isArray, isCast } of constants) {
      const taken = slot === undefined ? undefined : this.slots[slot];
      const isText = type === 'text' || type === 'char' || type === 'citext';
      const mayBeRetyped = isCast ? isText : this.hasChar && type === 'text';
      for (const item of Array.isArray(taken) ? taken : [taken]) {
        // Another use of the parameter may give it a type that spells it anew, as an integer does '04' and char(n) 'a '.
        if (mayBeRetyped && typeof item === 'number' && this.isRepeated(item)) return undefined;
        const given = typeof item === 'number' ? this.statement.values?.[item] : (item ?? value);
        if (isArray !== Array.isArray(given) || found.length > MOST_ROWS) return undefined;
        found.push(...(isArray ? (given as unknown[]).slice(0, MOST_ROWS + 1) : [given]));
      }
    }
    return found.length > MOST_ROWS ? undefined : found;
  }

  private isRepeated(parameter: number): boolean {
    if (!this.uses) {
      this.uses = new Map();
      for (const slot of this.slots.flat()) this.uses.set(slot, (this.uses.get(slot) ?? 0) + 1);
    }
    return this.uses.get(parameter)! > 1;
  }

  private shown({ field, path }: Shown): unknown[] | undefined {
    const { rows, fields } = this.statement;
    if (!rows || !this.isResultAsExpected || rows.length > MOST_ROWS) return undefined;
    const { name } = fields![field]!;
    // Of the columns that share a name, an object holds the last.
    const isNamed = fields!.findLastIndex((other) => other.name === name) === field;
    const found: unknown[] = [];
    for (const row of rows) {
      const cell: unknown = Array.isArray(row) ? row[field] : isNamed ? memberOf(row, name) : undefined;
      collect(path.length > 0 && typeof cell === 'string' ? parsed(cell) : cell, path, 0, found);
      if (found.length > MOST_ROWS) return undefined;
    }
    return found;
  }
}

const memberOf = (holder: unknown, key: string | number): unknown =>
  typeof holder === 'object' && holder !== null && Object.hasOwn(holder, key)
    ? (holder as Record<string, unknown>)[key]
    : undefined;

/** Prisma leaves JSON as text. */
function parsed(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** Adds what the path leads to, and `undefined` where it leads nowhere. */
function collect(value: unknown, path: Path, depth: number, found: unknown[]): void {
  const step = path[depth];
  if (step === undefined || value === null) found.push(value);
  else if (step !== EACH) collect(memberOf(value, step), path, depth + 1, found);
  else if (!Array.isArray(value)) found.push(undefined);
  else for (const item of value.slice(0, MOST_ROWS + 1)) collect(item, path, depth + 1, found);
}
