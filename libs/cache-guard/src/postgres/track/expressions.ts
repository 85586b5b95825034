/* What an expression is computed from, where it shows a column unchanged, and which equalities a condition implies. */
import type { A_Expr, ColumnRef, FuncCall, Node, ResTarget, SelectStmt, SubLink, TypeCast } from 'libpg-query';
import { Column, EACH, composed, computed, placeOf } from './model.js';
import type { Constant, Equality, Output, Place, Rows, Value } from './model.js';
import type { Names } from './names.js';
import { rowValue, type Scope } from './scope.js';
import { slotOf } from './shape.js';
import { KEY_TYPES } from './spelling.js';
import { TooComplex } from './untracked.js';

/** How often a row comes makes no difference to these. */
const IGNORES_REPEATS = new Set(['min', 'max', 'bool_and', 'bool_or', 'every']);

/** The rows of a subquery. */
export interface Subquery extends Rows {
  /** Stands for whether it has any. */
  readonly existence: Value;
  /** What must hold for it to have any. */
  readonly equalities: readonly Equality[];
}

/** What an expression needs from the query around it. */
export interface Surroundings {
  readonly names: Names;
  subquery(select: SelectStmt, scope: Scope): Subquery;
  /** Counts steps of work, and gives up after too many. */
  step(count?: number): void;
}

/** The texts of a list of names. A star gives `*`. */
export const textsOf = (nodes: readonly Node[] = []): string[] =>
  nodes.map((node) => ('String' in node ? (node.String.sval ?? '') : '*'));

const isStar = ({ fields }: ColumnRef): boolean => 'A_Star' in fields!.at(-1)!;

const qualifierOf = ({ fields }: ColumnRef): string | undefined => textsOf(fields).at(-2);

/** The name that PostgreSQL gives an expression, in the plain cases. */
export function nameOf(node: Node): string | undefined {
  if ('TypeCast' in node) return nameOf(node.TypeCast.arg!);
  if ('ColumnRef' in node) return isStar(node.ColumnRef) ? undefined : textsOf(node.ColumnRef.fields).at(-1);
  return 'FuncCall' in node ? textsOf(node.FuncCall.funcname).at(-1) : undefined;
}

/** Reads the expressions of one scope. */
export class Expressions {
  // A condition is read for its value and for its equalities, and both must mean the same scans.
  private readonly subqueries = new Map<SubLink, Subquery>();

  constructor(
    private readonly query: Surroundings,
    private readonly scope: Scope,
  ) {}

  /** The value of any piece of the tree. What has no rule of its own is computed from all that it contains. */
  valueOf(tree: unknown): Value {
    if (typeof tree !== 'object' || tree === null) return computed();
    this.query.step();
    const node = tree as Node;
    if ('A_Const' in node || 'ParamRef' in node) return computed();
    if ('ColumnRef' in node) return this.reference(node.ColumnRef);
    if ('FuncCall' in node) return this.call(node.FuncCall);
    if ('SubLink' in node) return this.subLink(node.SubLink);
    if ('TypeCast' in node) return this.cast(node.TypeCast);
    if ('JsonArrayAgg' in node || 'JsonObjectAgg' in node || 'SelectStmt' in node || 'GroupingSet' in node)
      throw new TooComplex('it has grouping sets or an SQL/JSON aggregate');
    if ('A_Indirection' in node) for (const name of textsOf(node.A_Indirection.indirection)) this.mayCall(name);
    if ('CoalesceExpr' in node) return this.coalesce(node.CoalesceExpr.args!);
    return { inputs: Object.values(node).map((child) => this.valueOf(child)), places: [] };
  }

  /** The columns that one item of a select list gives. */
  outputsOf({ name, val }: ResTarget): readonly Output[] {
    if ('ColumnRef' in val! && isStar(val.ColumnRef)) return this.star(val.ColumnRef);
    if ('A_Indirection' in val! && 'A_Star' in val.A_Indirection.indirection!.at(-1)!)
      throw new TooComplex('the columns of * are not known');
    return [{ name: name ?? nameOf(val!), value: this.valueOf(val) }];
  }

  /** The equalities that hold wherever the condition is true. */
  equalitiesOf(condition: Node | undefined): Equality[] {
    if (!condition) return [];
    if ('A_Expr' in condition) return this.comparison(condition.A_Expr);
    if ('SubLink' in condition) return this.semiJoin(condition.SubLink);
    if (!('BoolExpr' in condition) || condition.BoolExpr.boolop === 'NOT_EXPR') return [];
    const each = condition.BoolExpr.args!.map((arg) => this.equalitiesOf(arg));
    return condition.BoolExpr.boolop === 'AND_EXPR' ? each.flat() : either(each);
  }

  /** JSON that is null holds no rows, so what stands in for it hides none. */
  private coalesce(args: readonly Node[]): Value {
    const inputs = args.map((arg) => this.valueOf(arg));
    return { inputs, places: inputs[0]!.places.filter(({ path }) => path.length > 0) };
  }

  private star(reference: ColumnRef): readonly Output[] {
    const outputs = this.scope.star(qualifierOf(reference));
    this.query.step(outputs.length);
    return outputs;
  }

  private reference(reference: ColumnRef): Value {
    const qualifier = qualifierOf(reference);
    if (isStar(reference)) return rowValue({ outputs: this.star(reference) });
    const name = textsOf(reference.fields).at(-1)!;
    const value = this.scope.resolve(name, qualifier);
    this.query.step(value.inputs.length);
    if (qualifier !== undefined && !(value.inputs[0] instanceof Column)) this.mayCall(name);
    return value;
  }

  /** `row.name` calls the function `name` if the row has no such column. */
  private mayCall(name: string): void {
    if (this.query.names.isFunction(name)) this.query.names.call(name, undefined);
  }

  private cast({ arg, typeName }: TypeCast): Value {
    const value = this.valueOf(arg);
    const type = typeName!.typmods || typeName!.arrayBounds ? '' : textsOf(typeName!.names).at(-1)!;
    const column = placeOf(value)?.column;
    const changesNothing = column ? column.type === 'text' && type === 'text' : /^jsonb?$/.test(type);
    return changesNothing ? value : computed(value);
  }

  private call(call: FuncCall): Value {
    const { scope } = this;
    const [name, schema] = textsOf(call.funcname).reverse() as [string, string?];
    const { isAggregate, returnsSet, isBuiltIn } = this.query.names.call(name, schema);
    const { outerReferences } = scope;
    const args = (call.args ?? []).map((arg) => this.valueOf(arg));
    const all = computed(...args, this.valueOf([call.agg_order, call.agg_filter, call.over]));
    const arrangement = scope.from.map((item) => item.arrangement);
    if (call.over || returnsSet) {
      // One row's arguments change the other rows' values, or the number of rows.
      scope.calls.add(call.over ? 'window' : 'set');
      scope.part.conditions.push(all, ...(call.over ? arrangement : []));
      return all;
    }
    if (!isAggregate) return { inputs: [all], places: isBuiltIn ? placesInJson(name, call.args ?? [], args) : [] };
    if (scope.outerReferences > outerReferences) throw new TooComplex('an aggregate may belong to an outer query');
    scope.calls.add('aggregate');
    const inputs = call.agg_distinct || IGNORES_REPEATS.has(name) ? [all] : [all, ...arrangement];
    const items = isBuiltIn && /^jsonb?_agg$/.test(name) ? composed([[EACH, args[0]!]]).places : [];
    return { inputs, places: items.filter((place) => this.passesFilter(place, call.agg_filter)) };
  }

  /** Whether all rows of the place's scan are aggregated, as they are by `FILTER (WHERE c.id IS NOT NULL)`. */
  private passesFilter({ column }: Place, filter: Node | undefined): boolean {
    if (!filter) return true;
    const test = 'NullTest' in filter && filter.NullTest.nulltesttype === 'IS_NOT_NULL' ? filter.NullTest : undefined;
    const tested = test && this.placeAt(test.arg!)?.column;
    return tested?.scan === column.scan && tested.facts.isRequired;
  }

  private subLink(link: SubLink): Value {
    const { outputs, arrangement, existence } = this.subquery(link);
    if (link.subLinkType === 'EXISTS_SUBLINK') return existence;
    const inputs = [existence, this.valueOf(link.testexpr), ...outputs.map(({ value }) => value)];
    if (link.subLinkType === 'ANY_SUBLINK' || link.subLinkType === 'ALL_SUBLINK') return computed(...inputs);
    // With a second row it fails, whatever that row holds.
    const places = link.subLinkType === 'EXPR_SUBLINK' ? outputs[0]!.value.places : [];
    return { inputs: [...inputs, arrangement], places: places.map((place) => ({ ...place, isSealed: true })) };
  }

  private subquery(link: SubLink): Subquery {
    const select = (link.subselect as { SelectStmt: SelectStmt }).SelectStmt;
    if (!this.subqueries.has(link)) this.subqueries.set(link, this.query.subquery(select, this.scope));
    return this.subqueries.get(link)!;
  }

  private semiJoin(link: SubLink): Equality[] {
    const { equalities, outputs } = this.subquery(link);
    const isIn = link.subLinkType === 'ANY_SUBLINK' && (!link.operName || isEquals(link.operName));
    const found = isIn ? equated(this.placeAt(link.testexpr!), placeOf(outputs[0]!.value)) : [];
    return several(link.subLinkType === 'EXISTS_SUBLINK' ? equalities : found);
  }

  private comparison({ kind, name, lexpr, rexpr }: A_Expr): Equality[] {
    if (!isEquals(name) || !lexpr || !rexpr) return [];
    if (kind === 'AEXPR_OP') return this.pair(lexpr, rexpr);
    if (kind === 'AEXPR_OP_ANY') return several(this.toConstant(lexpr, rexpr, true));
    if (kind !== 'AEXPR_IN' || !('List' in rexpr)) return [];
    return several(either(rexpr.List.items!.map((item) => this.pair(lexpr, item))));
  }

  private pair(left: Node, right: Node): Equality[] {
    if ('RowExpr' in left && 'RowExpr' in right) {
      const [lefts, rights] = [left.RowExpr.args ?? [], right.RowExpr.args ?? []];
      const hasStar = [...lefts, ...rights].some((arg) => 'ColumnRef' in arg && isStar(arg.ColumnRef));
      return hasStar || lefts.length !== rights.length ? [] : lefts.flatMap((arg, at) => this.pair(arg, rights[at]!));
    }
    const columns = equated(this.placeAt(left), this.placeAt(right));
    // A subquery may give another value for each row.
    const isSingle = !('SubLink' in left || 'SubLink' in right);
    const constants = [...this.toConstant(left, right, false), ...this.toConstant(right, left, false)];
    return [...(isSingle ? columns : several(columns)), ...constants];
  }

  private placeAt(node: Node): Place | undefined {
    const inner = 'TypeCast' in node ? node.TypeCast.arg! : node;
    return 'ColumnRef' in inner || 'SubLink' in node ? placeOf(this.valueOf(node)) : undefined;
  }

  private toConstant(column: Node, constant: Node, isArray: boolean): Equality[] {
    const place = this.placeAt(column);
    const to = place && this.constantsOf(constant, place.column, { isArray, isCast: false });
    return to ? [{ place, to, isSingle: true }] : [];
  }

  /** The constants that the node holds, if it holds nothing else and no cast changes how they compare to the column. */
  private constantsOf(node: Node, column: Column, form: Constant): Constant[] | undefined {
    if ('ParamRef' in node) return [{ ...form, slot: node.ParamRef.number! - 1 }];
    if ('TypeCast' in node) {
      const { names, typmods } = node.TypeCast.typeName!;
      const name = textsOf(names).at(-1)!;
      const type = column.type === 'enum' && name === column.facts.type ? 'enum' : KEY_TYPES.get(name);
      const keepsValue = !typmods && (type === column.type || type === 'text');
      return keepsValue ? this.constantsOf(node.TypeCast.arg!, column, { ...form, isCast: true }) : undefined;
    }
    if ('A_ArrayExpr' in node && form.isArray) {
      const items = node.A_ArrayExpr.elements ?? [];
      const each = items.map((item) => this.constantsOf(item, column, { ...form, isArray: false }));
      return each.includes(undefined) ? undefined : (each as Constant[][]).flat();
    }
    if (!('A_Const' in node)) return undefined;
    const { isnull, ival, boolval, sval } = node.A_Const;
    if (isnull) return [];
    if (ival || boolval) return [{ ...form, value: ival ? String(ival.ival ?? 0) : (boolval!.boolval ?? false) }];
    if (!sval?.sval?.includes('$') || !this.scope.hasSlots) return sval && [{ ...form, value: sval.sval ?? '' }];
    const slot = slotOf(sval.sval);
    return slot === undefined ? undefined : [{ ...form, slot }];
  }
}

/** Two columns that are equal, from the side of each. Values of different types may be spelt differently. */
export function equated(left: Place | undefined, right: Place | undefined): Equality[] {
  if (!left || !right || left.column.type !== right.column.type) return [];
  return [
    { place: left, to: right.column, isSingle: true },
    { place: right, to: left.column, isSingle: true },
  ];
}

const isEquals = (name: Node[] | undefined): boolean => textsOf(name).at(-1) === '=';

const several = (equalities: readonly Equality[]): Equality[] => equalities.map((it) => ({ ...it, isSingle: false }));

/** What holds if one of the alternatives does: a column that each compares to constants equals one of all those. */
function either(alternatives: readonly Equality[][]): Equality[] {
  const usable = alternatives.map((all) => all.filter(({ place, to }) => !place.isSealed && !(to instanceof Column)));
  return [...new Map(usable[0]!.map(({ place }) => [place.column, place])).values()].flatMap((place) => {
    const each = usable.map((all) => all.find((other) => other.place.column === place.column)?.to);
    return each.includes(undefined) ? [] : [{ place, to: (each as Constant[][]).flat(), isSingle: false }];
  });
}

/** Where a function that builds JSON puts its arguments. */
function placesInJson(name: string, nodes: readonly Node[], args: readonly Value[]): readonly Place[] {
  if (/^(to_jsonb?|row_to_json)$/.test(name)) return args[0]!.places.filter(({ path }) => path.length > 0);
  if (/^jsonb?_build_array$/.test(name)) return composed([...args.entries()]).places;
  if (!/^jsonb?_build_object$/.test(name)) return [];
  const keys = nodes.filter((_, at) => at % 2 === 0).map((node) => ('A_Const' in node ? node.A_Const.sval?.sval : '$'));
  // A key that is not known could be the same as another.
  if (keys.some((key) => key?.includes('$') ?? true) || nodes.length % 2 === 1) return [];
  return composed(keys.map((key, at) => [key!, args[2 * at + 1]!])).places;
}
