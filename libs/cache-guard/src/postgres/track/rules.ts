/*
 * The rules. For each scan they answer two questions.
 *
 * Which rows could change the result by coming, by going, or through a column that filters, joins, groups or pages?
 *   1. Those that equal a constant, directly or through joins.
 *   2. Those that equal a key in the result, if the scan only adds to rows that were chosen without it.
 *   3. Those that equal a key of the one row that a unique key names, if the result shows that key.
 *   4. Else all. But a new parent has no children yet, so with a foreign key only the parent's updates count.
 *
 * Which rows could change it through a column that is only shown?
 *   5. Those whose key the result shows. Else the same rows as above.
 */
import { Column, Part, sourcesOf, type Constant, type Path, type Scan } from './model.js';
import type { TrackedTable } from './names.js';
import type { Query } from './query.js';
import { hasOneSpelling, type KeyType } from './spelling.js';
import { TooComplex } from './untracked.js';

/** The most equalities that are followed for one query. A chain of joins on one key takes the cube of its length. */
const MOST_FOLLOWED = 100_000;

/** Where a result shows a column. */
export interface Shown {
  readonly field: number;
  readonly path: Path;
}

/** The rows of a scan whose key is among some values, which are known once the statement has run. */
export interface Bound {
  readonly key: string;
  readonly type: KeyType;
  /** How many different values the key has, roughly. Infinite for a unique one. */
  readonly variety: number;
  readonly values: { readonly constants: readonly Constant[] } | (Shown & { readonly mustBeFound: boolean });
}

/** What the result of a statement depends on in one scan. */
export interface ScanRule {
  readonly tables: readonly TrackedTable[];
  /** Ways to tell the rows that may decide the result, the narrowest first. */
  readonly bounds: readonly Bound[];
  /** Ways to tell the rows that the result shows, the narrowest first. */
  readonly shownRows: readonly Bound[];
  /** The columns that decide which rows the result has. */
  readonly deciding: readonly string[];
  /** The columns that the result's values are computed from. */
  readonly shown: readonly string[];
  /** The columns whose change may leave their key's recorded value as it was. */
  readonly respellable: readonly string[];
  readonly columnCount: number;
  /** What counts if no bound does. */
  readonly needsInserts: boolean;
  readonly needsDeletes: boolean;
}

/** The rules for each scan that has an effect on the query's result. */
export function rulesOf(query: Query): ScanRule[] {
  const uses = new Uses(query);
  const childOf = new Map<Scan, Scan>();
  return query.scans.filter((scan) => uses.parts.has(scan.part)).map((scan) => ruleOf(scan, uses, childOf));
}

function ruleOf(scan: Scan, uses: Uses, childOf: Map<Scan, Scan>): ScanRule {
  const keys = scan.columns
    .filter(({ name, type }) => type !== undefined && scan.tables.every((table) => table.keys.has(name)))
    .sort((a, b) => varietyOf(b) - varietyOf(a) || 0);
  const boundsBy = (columns: Column[], valuesOf: (column: Column) => Bound['values'][]): Bound[] =>
    columns.flatMap((it) =>
      valuesOf(it).map((values) => ({ key: it.name, type: it.type!, variety: varietyOf(it), values })),
    );
  const deciding = scan.columns.filter((column) => uses.deciding.has(column));
  const referenced = referencedKey(scan, childOf);
  // A parent's status or flag would bring back the inserts that its foreign key rules out.
  const bounding = referenced ? keys.filter((key) => isUnique(key) || isForeignKey(key)) : keys;
  // A row whose key is null would look like no row.
  const identifying = keys.filter((key) => key.facts.isRequired || key.equalities.length > 0);
  const namesOf = (columns: readonly Column[]): string[] => columns.map(({ name }) => name);
  return {
    tables: scan.tables,
    bounds: boundsBy(bounding, (key) => valuesThatMatter(key, uses)),
    shownRows: boundsBy(identifying, (key) => valuesShown(key, uses)),
    deciding: namesOf(deciding),
    shown: namesOf(scan.columns.filter((column) => uses.shown.has(column))),
    respellable: namesOf(keys.filter(({ type }) => !hasOneSpelling(type))),
    columnCount: scan.columns.length,
    needsInserts: !referenced,
    // One transaction can replace a parent with another that has the same key.
    needsDeletes:
      !referenced || deciding.some((column) => !referenced.includes(column) || !hasOneSpelling(column.type)),
  };
}

/** The same column in other scans of the same row, as when a subquery chooses the ids of a page. */
function twinsOf({ scan, name }: Column, uses: Uses): Column[] {
  const { oid } = scan.relation;
  const twins = scan.columns
    .filter((column) => column.equalities.length > 0 && isUnique(column))
    .flatMap((key) => uses.equalTo([key]).filter((other) => other !== key && other.name === key.name));
  return twins.filter((twin) => oid !== 0 && twin.scan.relation.oid === oid).map((twin) => twin.scan.column(name));
}

/** Rules 1 to 3: lists of values, each of which holds the key of every row that matters. */
function valuesThatMatter(key: Column, uses: Uses): Bound['values'][] {
  const columns = uses.equalTo([key]);
  const equalities = columns.flatMap((column) => column.equalities);
  const constants = uses
    .equalTo([...columns, ...columns.flatMap((column) => twinsOf(column, uses))])
    .flatMap((column) => column.equalities)
    .flatMap(({ to }) => (to instanceof Column ? [] : [{ constants: to }]));
  const attached = equalities.flatMap(({ place, to }) =>
    to instanceof Column && uses.onlyAddsTo(place.column.scan, to.scan) ? valuesShown(to, uses) : [],
  );
  const ofOneRow = columns
    .filter((column) => uses.equalTo([column]).some(({ scan }) => hasOneRow(scan)))
    .flatMap((column) => uses.places.get(column) ?? [])
    .filter(({ path }) => path.length === 0)
    .map((shown) => ({ ...shown, mustBeFound: true }));
  return [...constants.slice(0, 3), ...attached.slice(0, 2), ...ofOneRow.slice(0, 1)];
}

/** Rule 5: the places in the result that hold the column's value for every row that is shown. */
function valuesShown(column: Column, uses: Uses): Bound['values'][] {
  const places = uses.equalTo([column]).flatMap((each) => uses.places.get(each) ?? []);
  return places.slice(0, 2).map((shown) => ({ ...shown, mustBeFound: false }));
}

function hasOneRow({ uniqueKeys }: Scan): boolean {
  const isFixed = ({ equalities }: Column): boolean =>
    equalities.some((it) => it.isSingle && !(it.to instanceof Column));
  return uniqueKeys.some((key) => key.every(isFixed));
}

/** Rule 4: the key of this scan that a foreign key refers to, if only rows with such a child matter. */
function referencedKey(parent: Scan, childOf: Map<Scan, Scan>): Column[] | undefined {
  const equals = (column: Column, other: Column): boolean => column.equalities.some(({ to }) => to === other);
  const joined = parent.columns.flatMap(({ equalities }) =>
    equalities.flatMap(({ to }) => (to instanceof Column ? [to.scan] : [])),
  );
  for (const child of joined) {
    // Rows that refer to each other can come together, so one of them must count.
    let last: Scan | undefined = child;
    while (last && last !== parent) last = childOf.get(last);
    if (last === parent) continue;
    for (const { parent: oid, parentColumns, columns } of child.relation.foreignKeys) {
      if (oid !== parent.relation.oid) continue;
      const key = parentColumns.map((name) => parent.column(name));
      if (!key.every((column, at) => equals(column, child.column(columns[at]!)))) continue;
      childOf.set(parent, child);
      return key;
    }
  }
  return undefined;
}

const isUnique = (column: Column): boolean =>
  column.scan.uniqueKeys.some((key) => key.length === 1 && key[0] === column);

const isForeignKey = ({ scan, name }: Column): boolean =>
  scan.relation.foreignKeys.some((it) => it.columns.includes(name));

/** It only ranks bounds, each of which is sound. So a guess does where PostgreSQL has no statistics. */
function varietyOf(column: Column): number {
  if (isUnique(column)) return Infinity;
  const guess = column.type === 'boolean' || column.type === 'enum' ? 2 : isForeignKey(column) ? 1000 : 100;
  return column.facts.variety ?? guess;
}

/** What a query does with each of its columns and parts. */
class Uses {
  /** The parts that have an effect on the result. */
  readonly parts: Set<Part>;
  readonly shown = new Set<Column>();
  readonly deciding = new Set<Column>();
  readonly places = new Map<Column, Shown[]>();
  /** For each part, the parts outside it whose conditions use it. */
  private readonly users = new Map<Part, Set<Part>>();
  private readonly deciders = new Map<Part, boolean>();
  private followed = 0;

  constructor({ root, result }: Query) {
    this.parts = new Set([root]);
    const values = result.outputs.map(({ value }) => value);
    for (const source of sourcesOf([...values, result.arrangement])) this.use(source, undefined);
    // The set grows as conditions name more parts.
    for (const part of this.parts) for (const source of sourcesOf(part.conditions)) this.use(source, part);
    for (const [field, { places }] of values.entries())
      for (const { column, path } of places)
        this.places.set(column, [...(this.places.get(column) ?? []), { field, path }]);
  }

  /** The columns, and all that they must equal, directly or through others. */
  equalTo(columns: readonly Column[]): Column[] {
    const all = new Set(columns);
    for (const { equalities } of all) {
      this.followed += equalities.length;
      if (this.followed > MOST_FOLLOWED) throw new TooComplex('it is too large');
      for (const { to } of equalities) if (to instanceof Column) all.add(to);
    }
    return [...all];
  }

  /** Whether the scan only adds to the rows that hold the other scan's, and has no say in which of those are shown. */
  onlyAddsTo(scan: Scan, other: Scan): boolean {
    const part = outermost(scan.part, other.part);
    return part !== undefined && !this.decides(part);
  }

  private use(source: Column | Part, by: Part | undefined): void {
    if (source instanceof Column) (by ? this.deciding : this.shown).add(source);
    for (const part of (source instanceof Part ? source : source.scan.part).lineage) {
      this.parts.add(part);
      if (by && !by.lineage.has(part)) this.users.set(part, (this.users.get(part) ?? new Set<Part>()).add(by));
    }
  }

  /** Whether the part has a say in the rows of a part around it, directly or through a neighbour that has. */
  private decides(part: Part): boolean {
    if (!this.deciders.has(part)) {
      const neighbours = Array.from(this.users.get(part) ?? [], (user) => outermost(user, part));
      this.deciders.set(
        part,
        neighbours.some((neighbour) => neighbour === undefined || this.decides(neighbour)),
      );
    }
    return this.deciders.get(part)!;
  }
}

/** The largest part that holds the first and not the second; `undefined` if the first itself holds the second. */
function outermost(part: Part, other: Part): Part | undefined {
  return [...part.lineage].findLast((each) => !other.lineage.has(each));
}
