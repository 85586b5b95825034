import type { CommonTableExpr } from 'libpg-query';
import { composed, computed, type Output, type Part, type Rows, type Value } from './model.js';
import { TooComplex, Untracked } from './untracked.js';

/** No trigger reports that these have changed. */
const SYSTEM_COLUMNS = new Set(['ctid', 'xmin', 'xmax', 'cmin', 'cmax']);

/** Something in a FROM clause. */
export interface FromItem extends Rows {
  /** The tables and subqueries in it, each with the name that qualifies its columns. */
  readonly members: readonly (readonly [string | undefined, Rows])[];
}

/** The queries of a WITH clause. */
export interface With {
  readonly queries: readonly CommonTableExpr[];
  readonly isRecursive: boolean;
}

/** One level of a query: the names that its expressions can see, before those of the levels around it. */
export class Scope {
  /** Which of the functions that change a query's rows its expressions have called. */
  readonly calls = new Set<'aggregate' | 'window' | 'set'>();
  /** How often its expressions have named a column of a level around it. */
  outerReferences = 0;

  constructor(
    readonly part: Part,
    readonly outer?: Scope,
    readonly from: readonly FromItem[] = [],
    readonly named?: With,
    /** Whether the SQL is a shape, and not the definition of a view or a policy. */
    readonly hasSlots: boolean = outer?.hasSlots ?? false,
  ) {}

  /** The value that a name stands for: a column, or else a whole row. */
  resolve(name: string, qualifier: string | undefined): Value {
    const value = qualifier === undefined ? this.column(name) : named(this.member(qualifier)?.outputs ?? [], name);
    const row = qualifier === undefined && !value?.isSure ? this.member(name) : undefined;
    if (row) return value ? computed(value.value, rowValue(row)) : rowValue(row);
    if (value) return value.value;
    if (SYSTEM_COLUMNS.has(name)) throw new Untracked(`it reads the system column ${name}`);
    throw new TooComplex(`${name} is no known column`);
  }

  /** Whether this level is sure to have a column of that name. */
  has(name: string): boolean {
    return this.from.some(({ outputs }) => outputs.some((output) => output.name === name));
  }

  /** The columns that `*` or `qualifier.*` stands for. */
  star(qualifier: string | undefined): readonly Output[] {
    return (qualifier === undefined ? this.from : [this.member(qualifier)]).flatMap((rows) => {
      if (!rows || rows.isOpen) throw new TooComplex('the columns of * are not known');
      return rows.outputs;
    });
  }

  /** The WITH query of this name, and the scope in which it was written. */
  findNamed(name: string): { query: CommonTableExpr; scope: Scope } | undefined {
    const { queries = [], isRecursive = false } = this.named ?? {};
    const index = queries.findIndex(({ ctename }) => ctename === name);
    if (index < 0) return this.outer?.findNamed(name);
    const earlier = { queries: queries.slice(0, index), isRecursive };
    return { query: queries[index]!, scope: isRecursive ? this : new Scope(this.part, this.outer, [], earlier) };
  }

  private column(name: string): Match | undefined {
    const own = named(
      this.from.flatMap(({ outputs }) => outputs),
      name,
    );
    const outer = own?.isSure ? undefined : this.outer?.column(name);
    if (!outer) return own;
    this.outerReferences++;
    return own ? { value: computed(own.value, outer.value), isSure: outer.isSure } : outer;
  }

  private member(name: string): Rows | undefined {
    const own = this.from.flatMap(({ members }) => members).filter(([alias]) => alias === name);
    if (own.length > 1) throw new TooComplex(`two tables are called ${name}`);
    const outer = own.length === 0 ? this.outer?.member(name) : undefined;
    if (outer) this.outerReferences++;
    return own[0]?.[1] ?? outer;
  }
}

/** What a name may stand for. */
export interface Match {
  readonly value: Value;
  /** `false` if it can only be one of the columns whose names are not known. */
  readonly isSure: boolean;
}

/** The output that has this name, or else all that may have it. */
export function named(outputs: readonly Output[], name: string): Match | undefined {
  const sure = outputs.find((output) => output.name === name);
  if (sure) return { value: sure.value, isSure: true };
  const unnamed = outputs.filter((output) => output.name === undefined).map(({ value }) => value);
  return unnamed.length === 0 ? undefined : { value: computed(...unnamed), isSure: false };
}

/** A whole row, which reads as an object once it is JSON. */
export function rowValue({ outputs }: Pick<Rows, 'outputs'>): Value {
  const row = composed(outputs.map(({ name = '', value }) => [name, value]));
  return outputs.every(({ name }) => name !== undefined) ? row : computed(row);
}
