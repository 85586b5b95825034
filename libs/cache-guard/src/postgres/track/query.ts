/* Reads a parsed SELECT into scans and parts, clause by clause, as PostgreSQL would evaluate it. */
import type { Alias, CommonTableExpr, JoinExpr, Node, RangeVar, ResTarget, SelectStmt } from 'libpg-query';
import type { CatalogRelation } from './catalog.js';
import { Expressions, equated, nameOf, textsOf } from './expressions.js';
import type { Subquery, Surroundings } from './expressions.js';
import { Column, Part, Scan, computed, placeOf, valueOfColumn } from './model.js';
import type { Equality, Output, Rows, Value } from './model.js';
import type { Names } from './names.js';
import { Scope, named, type FromItem } from './scope.js';
import { TooComplex } from './untracked.js';

// Views and WITH queries are read anew at each mention, so a short statement can unfold into a huge one.
const MOST_STEPS = 30_000;
const MOST_SCANS = 100;
const MOST_PARTS = 300;

/** The rows of one SELECT. */
interface Selected extends Rows {
  /** What must hold for it to have any rows. */
  readonly equalities: readonly Equality[];
  /** Whether it has exactly one row, as an aggregate without GROUP BY has. */
  readonly isOneRow: boolean;
}

interface Sorting {
  readonly order: readonly Value[];
  readonly groups: readonly Value[] | undefined;
  readonly distinct: readonly Value[] | undefined;
  readonly isDistinctOn: boolean;
}

const selectOf = (node: Node | undefined): SelectStmt => (node as { SelectStmt: SelectStmt }).SelectStmt;

/** One statement's query. */
export class Query implements Surroundings {
  readonly root = new Part();
  readonly scans: Scan[] = [];
  readonly result: Rows;
  /** The WITH queries that are being read, and whether each has mentioned itself. */
  private readonly unfolding = new Map<CommonTableExpr, boolean>();
  private steps = 0;
  private parts = 0;

  constructor(
    statement: Node,
    readonly names: Names,
    /** Parses the definition of a view or a policy. */
    private readonly parse: (select: string) => Node,
  ) {
    this.result = this.select(selectOf(statement), new Scope(this.root, undefined, [], undefined, true), this.root);
  }

  step(count = 1): void {
    this.steps += count;
    if (this.steps > MOST_STEPS || this.scans.length > MOST_SCANS || this.parts > MOST_PARTS)
      throw new TooComplex('it is too large');
  }

  subquery(select: SelectStmt, scope: Scope, parent = scope.part): Subquery & Selected {
    const part = this.newPart(parent);
    const rows = this.select(select, scope, part);
    const outputs = rows.outputs.map(({ name, value }) => ({ name, value: { ...value, inputs: [value, part] } }));
    return { ...rows, outputs, existence: computed(part) };
  }

  private newPart(parent: Part): Part {
    this.parts++;
    this.step();
    return new Part(parent);
  }

  private select(select: SelectStmt, around: Scope, part: Part): Selected {
    const queries = (select.withClause?.ctes ?? []).map(
      (it) => (it as { CommonTableExpr: CommonTableExpr }).CommonTableExpr,
    );
    const outer = new Scope(part, around, [], { queries, isRecursive: select.withClause?.recursive ?? false });
    const first = this.scans.length;
    const from: FromItem[] = [];
    const isCombined = select.larg !== undefined || select.valuesLists !== undefined;
    if (isCombined) from.push(this.combined(select, outer));
    for (const node of select.fromClause ?? []) from.push(this.fromItem(node, outer, from, part));
    const own = this.scans.slice(first);
    const scope = new Scope(part, outer, from);
    const expressions = new Expressions(this, scope);

    part.conditions.push(expressions.valueOf([select.whereClause, select.havingClause, select.windowClause]));
    const equalities = expressions.equalitiesOf(select.whereClause);
    restrict(equalities, this.scans.slice(first));
    const targets = (select.targetList ?? []) as { ResTarget: ResTarget }[];
    const outputs = isCombined
      ? from[0]!.outputs
      : targets.flatMap(({ ResTarget }) => expressions.outputsOf(ResTarget));

    const { order, groups, distinct, isDistinctOn } = sortingOf(select, outputs, scope, expressions);
    part.conditions.push(...(groups ?? []), ...(distinct ?? []));

    // A total is the one row of an aggregate without GROUP BY. Where rows are merged, their repeats no longer show.
    const isTotal = !groups && (scope.calls.has('aggregate') || select.havingClause !== undefined);
    const isMerged = isTotal || groups !== undefined || (distinct !== undefined && !isDistinctOn);
    const arrangement = computed(...order, ...(isMerged ? [] : from.map((item) => item.arrangement)));
    const isPaged = select.limitCount !== undefined || select.limitOffset !== undefined || isDistinctOn;
    if (isPaged) part.conditions.push(arrangement, expressions.valueOf([select.limitCount, select.limitOffset]));

    // Here one row has a say in what becomes of the others, so a condition further out cannot rule it out.
    const isSealed = isPaged || scope.calls.has('window');
    const inside = this.scans.slice(first);
    const passedOn = ({ name, value: { inputs, places } }: Output): Output => {
      // A column of an outer query is null here when there is no row, so it is no longer that column.
      const kept = places.filter(({ column }) => inside.includes(column.scan));
      return { name, value: { inputs, places: isSealed ? kept.map((place) => ({ ...place, isSealed })) : kept } };
    };
    const keys = groups ? keysOfGroups(groups) : remainingKeys(from.length === 1 ? from[0]!.keys : [], equalities, own);
    const givesSets = scope.calls.has('set');
    return {
      outputs: outputs.map(passedOn),
      keys: isLimitedToOne(select) ? [[]] : givesSets ? [] : isTotal ? [[]] : keys,
      arrangement,
      equalities: isTotal ? [] : equalities,
      isOneRow: isTotal && !isPaged && !givesSets && !select.havingClause,
    };
  }

  /** The rows of VALUES, or of UNION, INTERSECT or EXCEPT. */
  private combined({ larg, rarg, op, all, valuesLists }: SelectStmt, scope: Scope): FromItem {
    if (valuesLists) {
      const value = new Expressions(this, scope).valueOf(valuesLists);
      const width = (valuesLists[0] as { List: { items: Node[] } }).List.items.length;
      const outputs = Array.from({ length: width }, (_, at) => ({ name: `column${at + 1}`, value }));
      return { outputs, keys: [], arrangement: computed(), members: [] };
    }
    const sides = [larg!, rarg!].map((side) => this.select(side, scope, scope.part));
    const outputs = sides[0]!.outputs.map(({ name }, at) => ({
      name,
      value: computed(...sides.map((side) => side.outputs[at]?.value ?? computed())),
    }));
    const arrangement = computed(...sides.map((side) => side.arrangement));
    if (op !== 'SETOP_UNION' || !all) scope.part.conditions.push(arrangement, ...outputs.map(({ value }) => value));
    return { outputs, keys: [], arrangement, members: [] };
  }

  /** `before` is what LATERAL can see. */
  private fromItem(node: Node, outer: Scope, before: readonly FromItem[], part: Part): FromItem {
    this.step();
    if ('JoinExpr' in node) return this.join(node.JoinExpr, outer, before, part);
    if ('RangeVar' in node) {
      const { alias, relname } = node.RangeVar;
      return aliased(this.relation(node.RangeVar, outer, part), alias, relname);
    }
    if ('RangeSubselect' in node) {
      const { subquery, lateral, alias } = node.RangeSubselect;
      return aliased(this.derived(selectOf(subquery), new Scope(part, outer, lateral ? [...before] : []), part), alias);
    }
    if (!('RangeFunction' in node)) throw new TooComplex('it has TABLESAMPLE, XMLTABLE or JSON_TABLE');
    const { functions, alias } = node.RangeFunction;
    part.conditions.push(new Expressions(this, new Scope(part, outer, [...before])).valueOf(functions));
    const [call] = (functions![0] as { List: { items: Node[] } }).List.items;
    return aliased(unknownRows(this.newPart(part)), alias, nameOf(call!));
  }

  /** A subquery in FROM. Unless it always has one row, its rows decide those of the part around it. */
  private derived(select: SelectStmt, scope: Scope, part: Part): Rows {
    const rows = this.subquery(select, scope, part);
    if (!rows.isOneRow) part.conditions.push(rows.existence);
    return rows;
  }

  private relation({ relname, schemaname }: RangeVar, outer: Scope, part: Part): Rows {
    const found = schemaname === undefined ? outer.findNamed(relname!) : undefined;
    if (found) return this.namedQuery(found.query, found.scope, part);
    const relations = this.names.relations(relname!, schemaname);
    if (!relations.some(({ kind }) => kind === 'v')) return this.table(relations, part);
    if (relations.length > 1) throw new TooComplex(`${relname} may be one of several views`);
    const [view] = relations as [CatalogRelation];
    this.names.addView(view);
    const rows = this.derived(selectOf(this.parse(view.definition!)), new Scope(part), part);
    return renamed(
      rows,
      view.columns.map(({ name }) => name),
    );
  }

  private namedQuery(query: CommonTableExpr, scope: Scope, part: Part): Rows {
    if (query.search_clause || query.cycle_clause) throw new TooComplex('it has SEARCH or CYCLE');
    if (this.unfolding.has(query)) {
      this.unfolding.set(query, true);
      return unknownRows(this.newPart(part));
    }
    this.unfolding.set(query, false);
    const rows = this.derived(selectOf(query.ctequery), scope, part);
    // What one round gives decides the rows of the next.
    if (this.unfolding.get(query)) part.conditions.push(rows.arrangement, ...rows.outputs.map(({ value }) => value));
    this.unfolding.delete(query);
    return renamed(rows, textsOf(query.aliascolnames));
  }

  private table(relations: readonly CatalogRelation[], part: Part): Rows {
    const tables = relations.flatMap((relation) => this.names.tracked(relation) ?? []);
    const scan = new Scan(inCommon(relations), tables, part);
    this.scans.push(scan);
    const outputs = scan.columns.map((column) => ({ name: column.name, value: valueOfColumn(column) }));
    const rows = { outputs, keys: scan.uniqueKeys, arrangement: computed() };
    // A policy is one more condition. It bounds nothing, since the reader's role may be exempt.
    const expressions = new Expressions(
      this,
      new Scope(part, undefined, [aliased(rows, undefined, scan.relation.name)]),
    );
    for (const policy of new Set(relations.flatMap(({ policies }) => policies)))
      part.conditions.push(expressions.valueOf(selectOf(this.parse(`SELECT ${policy}`)).targetList));
    return rows;
  }

  private join(join: JoinExpr, outer: Scope, before: readonly FromItem[], part: Part): FromItem {
    if (join.alias || join.join_using_alias) throw new TooComplex('a join has an alias');
    // A RIGHT JOIN is read as the LEFT JOIN that it mirrors.
    const isMirrored = join.jointype === 'JOIN_RIGHT';
    const isOuter = isMirrored || join.jointype === 'JOIN_LEFT';
    const isFull = join.jointype === 'JOIN_FULL';
    const first = this.scans.length;
    const kept = this.fromItem(isMirrored ? join.rarg! : join.larg!, outer, before, part);
    const second = this.scans.length;
    const side = isOuter ? this.newPart(part) : part;
    const added = this.fromItem(
      isMirrored ? join.larg! : join.rarg!,
      outer,
      isMirrored ? before : [...before, kept],
      side,
    );
    const addedScans = this.scans.slice(second);
    const [left, right] = isMirrored ? [added, kept] : [kept, added];

    const expressions = new Expressions(this, new Scope(side, outer, [left, right]));
    const shared = sharedColumns(join, kept, added, left);
    side.conditions.push(expressions.valueOf(join.quals), ...shared.flatMap(({ values }) => values));
    const using = shared.flatMap(({ values: [one, other] }) => equated(placeOf(one), placeOf(other)));
    const equalities = isFull ? [] : [...expressions.equalitiesOf(join.quals), ...using];
    // An outer join keeps the rows of one side whatever its condition says.
    restrict(equalities, this.scans.slice(isOuter ? second : first));

    const isToOne = !isFull && remainingKeys(added.keys, equalities, addedScans).some((key) => key.length === 0);
    const merged = shared.map(({ name, values: [one, other] }) => {
      const isSame = !isFull && equated(placeOf(one), placeOf(other)).length > 0;
      return { name, value: isSame ? one : computed(one, other) };
    });
    const rest = [...left.outputs, ...right.outputs].filter(({ name }) => !merged.some((it) => it.name === name));
    return {
      outputs: [...merged, ...rest],
      isOpen: left.isOpen || right.isOpen,
      keys: isToOne ? kept.keys : [],
      arrangement: computed(kept.arrangement, added.arrangement, ...(isOuter && !isToOne ? [side] : [])),
      members: [...left.members, ...right.members],
    };
  }
}

/** The values of ORDER BY, GROUP BY and DISTINCT. */
function sortingOf(select: SelectStmt, outputs: readonly Output[], scope: Scope, expressions: Expressions): Sorting {
  // ORDER BY prefers the name of an output, and GROUP BY that of an input.
  const keyOf = (node: Node, prefersInput: boolean): Value => {
    if ('A_Const' in node) return outputs[(node.A_Const.ival?.ival ?? 0) - 1]?.value ?? tooComplex('an odd position');
    const [name, more] = 'ColumnRef' in node ? textsOf(node.ColumnRef.fields) : [];
    const output = name === undefined || more || (prefersInput && scope.has(name)) ? undefined : named(outputs, name);
    if (output?.isSure) return output.value;
    return output ? computed(output.value, expressions.valueOf(node)) : expressions.valueOf(node);
  };
  const order = (select.sortClause ?? []).map((node) => keyOf((node as { SortBy: { node: Node } }).SortBy.node, false));
  // `GROUP BY (a, b)` means `GROUP BY a, b`.
  const grouping = select.groupClause?.flatMap((node) => ('RowExpr' in node ? (node.RowExpr.args ?? []) : [node]));
  const groups = grouping && essential(grouping.map((node) => keyOf(node, true)));
  const isDistinctOn = Object.keys(select.distinctClause?.[0] ?? {}).length > 0;
  const distinct =
    select.distinctClause &&
    essential(
      isDistinctOn ? select.distinctClause.map((node) => keyOf(node, false)) : outputs.map(({ value }) => value),
    );
  return { order, groups, distinct, isDistinctOn };
}

function tooComplex(reason: string): never {
  throw new TooComplex(`it has ${reason}`);
}

/** Notes a condition's equalities on their columns. `inside` are the scans whose rows the condition may drop. */
function restrict(equalities: readonly Equality[], inside: readonly Scan[]): void {
  for (const equality of equalities) {
    const { column, isSealed } = equality.place;
    if (!isSealed && inside.includes(column.scan)) column.equalities.push(equality);
  }
}

/** The keys, less the columns that the equalities fix to one value from outside these scans. */
function remainingKeys(keys: Rows['keys'], equalities: readonly Equality[], scans: readonly Scan[]): Rows['keys'] {
  const fixed = equalities
    .filter(({ to, isSingle }) => isSingle && !(to instanceof Column && scans.includes(to.scan)))
    .map(({ place }) => place.column);
  return keys.map((key) => key.filter((column) => !fixed.includes(column)));
}

function keysOfGroups(groups: readonly Value[]): Rows['keys'] {
  const columns = groups.map((value) => placeOf(value)?.column);
  return columns.includes(undefined) ? [] : [columns as Column[]];
}

/** The values that tell groups apart. Beside its primary key, a table's other columns tell nothing. */
function essential(values: readonly Value[]): Value[] {
  const columns = values.map((value) => placeOf(value)?.column);
  const present = new Set(columns);
  const isPresent = (column: Column): boolean => column.facts.isRequired && present.has(column);
  return values.filter((value, at) => {
    const column = columns[at] ?? soleColumn(value);
    const key = column?.scan.uniqueKeys.find((each) => each.every(isPresent));
    return !key || key.includes(column!);
  });
}

/** The column that the value is, even if it has no place since its type is none of the key types. */
const soleColumn = ({ inputs: [input, more] }: Value): Column | undefined =>
  input instanceof Column && !more ? input : undefined;

function isLimitedToOne({ limitCount: count, limitOption }: SelectStmt): boolean {
  return limitOption === 'LIMIT_OPTION_COUNT' && !!count && 'A_Const' in count && count.A_Const.ival?.ival === 1;
}

/** The columns of USING or NATURAL, each with its value on the side that is kept and on the other. */
function sharedColumns(
  join: JoinExpr,
  kept: Rows,
  added: Rows,
  left: Rows,
): { name: string; values: [Value, Value] }[] {
  const isUnknown = [...kept.outputs, ...added.outputs].some(({ name }) => name === undefined);
  if (join.isNatural && isUnknown) tooComplex('a NATURAL JOIN of unknown columns');
  const isShared = (name: string): boolean => [kept, added].every(({ outputs }) => named(outputs, name));
  const names = join.isNatural ? left.outputs.map(({ name }) => name!).filter(isShared) : textsOf(join.usingClause);
  const valueIn = ({ outputs }: Rows, name: string): Value => {
    const match = named(outputs, name);
    return match?.isSure ? match.value : tooComplex('USING on an unknown column');
  };
  return names.map((name) => ({ name, values: [valueIn(kept, name), valueIn(added, name)] }));
}

/** The rows of a function, or those that a recursive query has found so far. */
function unknownRows(part: Part): Rows {
  return { outputs: [{ name: undefined, value: computed(part) }], isOpen: true, keys: [], arrangement: computed() };
}

function renamed(rows: Rows, names: readonly string[]): Rows {
  if (rows.isOpen) return rows;
  return { ...rows, outputs: rows.outputs.map(({ name, value }, at) => ({ name: names[at] ?? name, value })) };
}

function aliased(given: Rows, alias: Alias | undefined, name?: string): FromItem {
  const rows = renamed(given, textsOf(alias?.colnames));
  return { ...rows, members: [[alias?.aliasname ?? name, rows]] };
}

/** What holds for each of the tables that a name may stand for, and for the tables that inherit from them. */
function inCommon(relations: readonly CatalogRelation[]): CatalogRelation {
  const [first] = relations as [CatalogRelation];
  const layoutOf = ({ columns, uniqueKeys }: CatalogRelation): string =>
    JSON.stringify([columns.map((column) => ({ ...column, variety: 0 })), uniqueKeys.map(String).sort()]);
  if (new Set(relations.map(layoutOf)).size > 1) throw new TooComplex(`${first.name} may be one of several tables`);
  if (!relations.some(({ hasHeirs }) => hasHeirs))
    return relations.length > 1 ? { ...first, oid: 0, foreignKeys: [] } : first;
  const columns = first.columns.map((column) => ({ ...column, isRequired: false }));
  return { ...first, oid: 0, columns, uniqueKeys: [], foreignKeys: [] };
}
