/*
 * What the rules need to know of a query: which tables it scans, what their columns are used for, what they must equal,
 * and where the result shows them.
 */
import type { CatalogColumn, CatalogRelation } from './catalog.js';
import type { TrackedTable } from './names.js';
import { KEY_TYPES, type KeyType } from './spelling.js';

/** More places than this in one value would cost more to follow than they gain. */
const MOST_PLACES = 300;
/** Keys that lie deeper in JSON are not looked for. */
export const MOST_DEPTH = 16;

/** The query, or a piece of it that gives rows of its own: a subquery, or the optional side of an outer join. */
export class Part {
  /** The values that decide which rows it gives. */
  readonly conditions: Value[] = [];
  /** Itself, and the parts around it, from the inside out. */
  readonly lineage: ReadonlySet<Part>;

  constructor(readonly parent?: Part) {
    this.lineage = new Set([this, ...(parent?.lineage ?? [])]);
  }
}

/** One mention of a table. A self-join has two scans. */
export class Scan {
  readonly columns: readonly Column[];
  /** The sets of columns in which no two rows are equal. */
  readonly uniqueKeys: readonly (readonly Column[])[];

  constructor(
    /** The table. If the name may stand for several, this is what they have in common. */
    readonly relation: CatalogRelation,
    /** The tables whose changes concern it. */
    readonly tables: readonly TrackedTable[],
    readonly part: Part,
  ) {
    this.columns = relation.columns.map((facts) => new Column(this, facts));
    this.uniqueKeys = relation.uniqueKeys.map((names) => names.map((name) => this.column(name)));
  }

  column(name: string): Column {
    return this.columns.find((column) => column.name === name)!;
  }
}

/** A column of one scan. */
export class Column {
  readonly name: string;
  /** `undefined` if its equality cannot be matched exactly. */
  readonly type: KeyType | undefined;
  /** A row of the scan that fails one of these has no effect on the result. */
  readonly equalities: Equality[] = [];

  constructor(
    readonly scan: Scan,
    readonly facts: CatalogColumn,
  ) {
    this.name = facts.name;
    this.type = facts.isComparable ? (facts.isEnum ? 'enum' : KEY_TYPES.get(facts.type)) : undefined;
  }
}

/** A parameter or a literal. */
export interface Constant {
  /** Its index among the shape's slots, or else its value. */
  readonly slot?: number | undefined;
  readonly value?: string | boolean | undefined;
  /** Whether it is an array of values, as in `= ANY($1)`. */
  readonly isArray: boolean;
  readonly isCast: boolean;
}

/** A column equals another, or one of some constants. */
export interface Equality {
  readonly place: Place;
  readonly to: Column | readonly Constant[];
  /** Whether that is one value for each row of the rest of the query, as with `=` and unlike with IN. */
  readonly isSingle: boolean;
}

/** Each item of a JSON array, as a step of a path. */
export const EACH = Symbol('each');

/** The way into a JSON value, by keys and indexes. */
export type Path = readonly (string | number | typeof EACH)[];

/** Where a value holds a column unchanged. */
export interface Place {
  readonly column: Column;
  /** Empty if the value is the column itself. */
  readonly path: Path;
  /** Whether a condition on it here comes too late to keep the scan's other rows from mattering, as after a LIMIT. */
  readonly isSealed: boolean;
}

/** An expression. */
export interface Value {
  /** All that it is computed from. A part stands for the rows that it gives. */
  readonly inputs: readonly Input[];
  readonly places: readonly Place[];
}

/** What a value can be computed from. */
type Input = Value | Column | Part;

/** A column of a query's result. Without a name, it may have any. */
export interface Output {
  readonly name: string | undefined;
  readonly value: Value;
}

/** The rows of a table, a join or a query. */
export interface Rows {
  readonly outputs: readonly Output[];
  /** Whether the number of its columns is unknown, as with a function's. */
  readonly isOpen?: boolean | undefined;
  /** Sets of columns that identify a row. An empty set means that there is at most one row. */
  readonly keys: readonly (readonly Column[])[];
  /** What decides only how often each row comes, and in which order. */
  readonly arrangement: Value;
}

/** A value that is computed from these, and shows none of them unchanged. */
export const computed = (...inputs: readonly Input[]): Value => ({ inputs, places: [] });

/** The value of a column. */
export const valueOfColumn = (column: Column): Value => ({
  inputs: [column],
  places: column.type === undefined ? [] : [{ column, path: [], isSealed: false }],
});

/** A JSON array or object with these members. */
export function composed(members: readonly (readonly [Path[number], Value])[]): Value {
  const places = [...new Map(members)].flatMap(([step, value]) =>
    value.places.map((place): Place => ({ ...place, path: [step, ...place.path] })),
  );
  const kept = places.filter(({ path }) => path.length < MOST_DEPTH).slice(0, MOST_PLACES);
  return { inputs: members.map(([, value]) => value), places: kept };
}

/** The place of the column that the value is, if it is one. */
export const placeOf = ({ places: [place] }: Value): Place | undefined =>
  place?.path.length === 0 ? place : undefined;

/** The columns and parts that some values are computed from. */
export function sourcesOf(values: readonly Value[]): (Column | Part)[] {
  const all = new Set<Input>(values);
  for (const input of all) if ('inputs' in input) for (const next of input.inputs) all.add(next);
  return [...all].filter((input): input is Column | Part => !('inputs' in input));
}
