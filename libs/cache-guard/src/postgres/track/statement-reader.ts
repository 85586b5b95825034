/*
 * From a statement to what its result depends on. A new shape (shape.ts) is parsed, its names are looked up (catalog.ts,
 * names.ts), and it is read into scans (query.ts), for which rules.ts says what matters. That is kept as a plan
 * (plan.ts), which gives the tags (tags.ts) of every statement of that shape.
 */
import type { Node, ParseResult } from 'libpg-query';
import { messageOf } from '../../support/errors.js';
import type { PostgresConnection } from '../connection.js';
import { Catalog, wordsOf } from './catalog.js';
import { MOST_DEPTH } from './model.js';
import { Names, type Recordings } from './names.js';
import { MOST_ROWS, Plan, type Dependencies, type Field, type SentStatement } from './plan.js';
import { Query } from './query.js';
import { rulesOf } from './rules.js';
import { shapeOf, type Shape } from './shape.js';
import { TooComplex, Untracked } from './untracked.js';

/** All is forgotten once it weighs this much: some 2,000 shapes of an ORM's size. */
const MOST_WEIGHT = 8_000_000;
const WEIGHT_OF_ENTRY = 1000;
const WEIGHT_OF_NAME = 100;
/** These statements read no table, and leave nothing in one. */
const WITHOUT_TABLES = /^(Transaction|Variable(Set|Show)|ConstraintsSet|Deallocate|Discard|ClosePortal)Stmt$/;
const CHAR = /\b(bp|n)?char(acter)?\b/i;
const EFFECTS = new Set(['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt', 'intoClause', 'lockingClause']);

type Parse = (sql: string) => ParseResult;

/** What is known of the database and of the statements, until the schema changes. */
class Knowledge {
  /** The shapes of the texts that hold no literal, and so come again as they are. */
  readonly shapes = new Map<string, Shape>();
  /** By the shape's text, and by the tables that the result shows. */
  readonly plans = new Map<string, Map<string, Plan | Untracked>>();
  private weight = 0;

  constructor(readonly catalog: Catalog) {}

  get isFull(): boolean {
    return this.weight + WEIGHT_OF_NAME * this.catalog.size > MOST_WEIGHT;
  }

  shapeOf(text: string): Shape {
    const known = this.shapes.get(text);
    if (known) return known;
    const shape = shapeOf(text);
    // A comment may hold a trace's id.
    if (shape.slots.every((slot) => typeof slot === 'number') && !text.includes('/*')) {
      this.shapes.set(text, shape);
      this.weight += WEIGHT_OF_ENTRY + text.length;
    }
    return shape;
  }

  keep(text: string, tables: string, plan: Plan | Untracked): void {
    this.plans.set(text, (this.plans.get(text) ?? new Map<string, Plan | Untracked>()).set(tables, plan));
    this.weight += WEIGHT_OF_ENTRY + text.length;
  }
}

/** Tells what the statements that loads send depend on. */
export class StatementReader {
  private known: Knowledge;
  private parser: Promise<Parse> | undefined;

  constructor(
    private readonly connection: Pick<PostgresConnection, 'rows'>,
    private readonly recordings: Recordings,
  ) {
    this.known = new Knowledge(new Catalog(connection));
  }

  /** Loads the parser, which takes too long and too much memory for apps that do not track. */
  async start(): Promise<void> {
    await this.loadParser();
  }

  /** Drops all that it has learned, as after a change of the schema. */
  forget(): void {
    this.known = new Knowledge(new Catalog(this.connection));
  }

  /** Answers at once for a known shape. It never fails, and it has taken what it needs when it returns. */
  dependenciesOf(statement: SentStatement): Dependencies | Promise<Dependencies> {
    try {
      if (this.known.isFull) this.forget();
      const shape = this.known.shapeOf(statement.text);
      const plan = this.known.plans.get(shape.text)?.get(tablesOf(statement.fields));
      return plan ? apply(plan, statement, shape) : this.learn(copyOf(statement), shape).catch(refusal);
    } catch (error) {
      return refusal(error);
    }
  }

  private async learn(statement: SentStatement, shape: Shape): Promise<Dependencies> {
    const { known } = this;
    const parse = await this.loadParser();
    const tables = tablesOf(statement.fields);
    try {
      const selects = selectsIn(shape.text, parse);
      if (selects.length > 0) await known.catalog.learn(shape.text);
      // Another statement of this shape may have waited for the catalog too.
      const plan = known.plans.get(shape.text)?.get(tables);
      if (!plan)
        known.keep(shape.text, tables, this.plan(shape.text, selects, statement.fields ?? [], known.catalog, parse));
    } catch (error) {
      // Any other error, such as the catalog being out of reach, may pass.
      if (!(error instanceof Untracked)) throw error;
      known.keep(shape.text, tables, error);
    }
    return apply(known.plans.get(shape.text)!.get(tables)!, statement, shape);
  }

  private plan(sql: string, selects: Node[], fields: readonly Field[], catalog: Catalog, parse: Parse): Plan {
    const evidence = evidenceOf(sql, selects, fields, catalog);
    try {
      if (catalog.operators.some((it) => it.redefinesEquality)) throw new TooComplex('the app has its own = operator');
      const names = new Names(catalog, this.recordings, evidence);
      const parseDefinition = (definition: string): Node => {
        names.followOperators(definition);
        return selectsIn(definition, parse)[0]!;
      };
      if (selects.length > 0) names.followOperators(sql);
      const queries = selects.map((select) => new Query(select, names, parseDefinition));
      const width = queries.length === 1 ? queries[0]!.result.outputs.length : -1;
      const scans = queries.flatMap((query) => query.scans);
      const tables = scans.flatMap((scan) => scan.tables);
      const hasChar = CHAR.test(sql) || scans.some(({ columns }) => columns.some(({ type }) => type === 'char'));
      return new Plan(names, queries.flatMap(rulesOf), width, tables, hasChar);
    } catch (error) {
      const isTooDeep = (error as Error).name === 'RangeError';
      if (!(error instanceof TooComplex) && !isTooDeep) throw error;
      const names = new Names(catalog, this.recordings, evidence);
      names.followWords(sql, isTooDeep ? 'it is nested too deeply' : messageOf(error));
      return new Plan(names, [], -1, [], false);
    }
  }

  private loadParser(): Promise<Parse> {
    // eslint-disable-next-line no-restricted-syntax -- Importing the package starts to compile its WebAssembly.
    return (this.parser ??= import('libpg-query').then(async ({ loadModule, parseSync }) => {
      await loadModule();
      return parseSync;
    }));
  }
}

function apply(plan: Plan | Untracked, statement: SentStatement, { slots }: Shape): Dependencies {
  return plan instanceof Plan ? plan.dependenciesOf(statement, slots) : refusal(plan);
}

function refusal(error: unknown): Dependencies {
  if (error instanceof Untracked) return { untracked: error.message };
  // The reason reaches Redis and the `explain` header, and an error's message may name a host or a role.
  const { code, name } = error as NodeJS.ErrnoException;
  return { untracked: `it could not be looked up (${code ?? name})` };
}

/** Tells apart results that come from different tables, as one text does for different tenants. */
function tablesOf(fields: readonly Field[] = []): string {
  let tables = '';
  let last = 0;
  for (const { tableID } of fields) if (tableID !== last && tableID !== 0) tables += ` ${(last = tableID)}`;
  return tables;
}

/** The app may change its parameters and rows while the catalog is read. */
function copyOf({ text, values, fields, rows }: SentStatement): SentStatement {
  return {
    text,
    values: values?.map((value) => (Array.isArray(value) ? value.slice(0, MOST_ROWS + 1) : value)),
    fields: fields?.map(({ name, tableID }) => ({ name, tableID })),
    rows: rows && rows.length <= MOST_ROWS ? (plainCopy(rows, 0) as unknown[]) : undefined,
  };
}

/** Copies rows and their JSON. What it leaves out is missed, and so widens. */
function plainCopy(value: unknown, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > MOST_DEPTH) return undefined;
  if (Array.isArray(value))
    return value.length > MOST_ROWS ? undefined : Array.from(value, (it) => plainCopy(it, depth + 1));
  // A parser's own objects, such as dates, hold no keys. A row may be of any class.
  if (depth > 1 && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) !== null) return undefined;
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, plainCopy(member, depth + 1)]));
}

/** The queries in the SQL, which must hold nothing that writes or locks. */
function selectsIn(sql: string, parse: Parse): Node[] {
  let statements: Node[];
  try {
    statements = sql.trim() === '' ? [] : (parse(sql).stmts ?? []).map(({ stmt }) => stmt!);
  } catch {
    // The parser's message would quote the text.
    throw new Untracked('it cannot be parsed');
  }
  const [[effect] = []] = nodesUnder(EFFECTS, statements);
  if (effect !== undefined) throw new Untracked(effect === 'lockingClause' ? 'it locks rows' : 'it writes');
  if (statements.some((it) => 'VariableSetStmt' in it && it.VariableSetStmt.name === 'TRANSACTION SNAPSHOT'))
    throw new Untracked('it reads from an older snapshot');
  const other = statements.flatMap(Object.keys).find((kind) => kind !== 'SelectStmt' && !WITHOUT_TABLES.test(kind));
  if (other !== undefined) throw new Untracked(`it is no SELECT (${other.replace(/Stmt$/, '')})`);
  return statements.filter((statement) => 'SelectStmt' in statement);
}

/** The nodes of a tree that lie under these keys. It needs no stack, however deep the tree is. */
function nodesUnder(keys: ReadonlySet<string>, tree: object): [string, Record<string, unknown>][] {
  const found: [string, Record<string, unknown>][] = [];
  const nodes = [tree as Record<string, unknown>];
  for (const node of nodes)
    for (const key in node) {
      const child = node[key] as Record<string, unknown> | null;
      if (typeof child !== 'object' || child === null) continue;
      nodes.push(child);
      if (keys.has(key)) found.push([key, child]);
    }
  return found;
}

/** The tables that the result shows, and that the statement can only have reached by a name without a schema. */
function evidenceOf(sql: string, selects: Node[], fields: readonly Field[], catalog: Catalog): Set<number> {
  const shown = new Set(selects.length > 0 ? fields.map(({ tableID }) => tableID >>> 0).filter(Boolean) : []);
  const known = new Set([...wordsOf(sql)].flatMap((word) => catalog.meaningsOf(word).relations.map(({ oid }) => oid)));
  if ([...shown].some((oid) => !known.has(oid))) throw new Untracked('it reads a temporary or unknown table');
  for (const [, { schemaname, relname }] of nodesUnder(new Set(['RangeVar']), selects))
    for (const { oid, schema } of catalog.meaningsOf(relname as string).relations)
      if (schema === schemaname) shown.delete(oid);
  return selects.length === 1 ? shown : new Set();
}
