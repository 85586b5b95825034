import type { PostgresConnection } from '../connection.js';
import { FIRST_USER_OID } from '../schema/catalog.js';
import { literals } from '../schema/names.js';

const MOST_NAME_LENGTH = 63;

/** A column of a table. */
export interface CatalogColumn {
  readonly name: string;
  /** The name of its type, or of its domain's. */
  readonly type: string;
  readonly isEnum: boolean;
  /** `false` where a collation or the locale has a say in which values are equal. */
  readonly isComparable: boolean;
  readonly isRequired: boolean;
  /** How many different values it has, if the table has been analyzed. */
  readonly variety: number | null;
}

/** A foreign key that holds for every row. */
interface ForeignKey {
  readonly columns: readonly string[];
  /** The parent's oid. */
  readonly parent: number;
  readonly parentColumns: readonly string[];
}

/** A table, a view, or anything else that can follow FROM. */
export interface CatalogRelation {
  readonly oid: number;
  readonly schema: string;
  readonly name: string;
  /** `relkind`, or `temporary`. */
  readonly kind: string;
  /** The schema and the name under which its changes are reported: its own, or its partition root's. */
  readonly root: readonly [string, string];
  /** Whether other tables inherit from it. Its constraints then do not hold for their rows. */
  readonly hasHeirs: boolean;
  /** A view's query. */
  readonly definition: string | null;
  /** The conditions of the row-level policies that may apply to a reader. */
  readonly policies: readonly string[];
  readonly columns: readonly CatalogColumn[];
  readonly uniqueKeys: readonly (readonly string[])[];
  readonly foreignKeys: readonly ForeignKey[];
}

/** One of the functions that have a name. */
export interface CatalogFunction {
  readonly name: string;
  readonly isBuiltIn: boolean;
  /** A window function counts as one. */
  readonly isAggregate: boolean;
  readonly returnsSet: boolean;
  readonly volatility: 'i' | 's' | 'v';
  readonly extension: string | null;
  /** The code of an SQL or PL/pgSQL function that is not built in, or the names of an aggregate's functions. */
  readonly code: string | null;
}

/** An operator or a cast of the app's own, which calls a function without naming it. */
interface CatalogOperator {
  /** Empty for a cast. */
  readonly symbol: string;
  readonly function: string;
  /** Whether it may give `=` another meaning for a key. */
  readonly redefinesEquality: boolean;
}

/** All that one name may stand for, in any schema. */
interface Meanings {
  readonly relations: readonly CatalogRelation[];
  readonly functions: readonly CatalogFunction[];
}

const NOTHING: Meanings = { relations: [], functions: [] };

/** Every name that the SQL may hold, and much else. It looks inside strings and comments too, so that it misses none. */
export function wordsOf(sql: string): Set<string> {
  const lower = sql.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
  // A dollar sign may be part of a name, or of the quotes around a function's code.
  const bare = [/[a-z_\x80-\uffff][\w\x80-\uffff]*/g, /[a-z_\x80-\uffff][\w$\x80-\uffff]*/g].map(
    (it) => lower.match(it) ?? [],
  );
  const quoted = Array.from(sql.matchAll(/"(?=((?:[^"]|""){1,200})")/g), ([, name]) => name!.replaceAll('""', '"'));
  return new Set(Array.from(new Set(quoted.concat(...bare)), (word) => word.slice(0, MOST_NAME_LENGTH)));
}

/** What the database's catalog says of the names in some statements. It reads each name once. */
export class Catalog {
  /** The app's own operators and casts. Known after the first `learn`. */
  operators: readonly CatalogOperator[] = [];
  private readonly names = new Map<string, Meanings>();
  private readonly wanted = new Set<string>();
  private reading: Promise<void> | undefined;

  constructor(private readonly connection: Pick<PostgresConnection, 'rows'>) {}

  /** How many names it knows. */
  get size(): number {
    return this.names.size;
  }

  meaningsOf(name: string): Meanings {
    return this.names.get(name) ?? NOTHING;
  }

  /** Reads the names in this SQL, and those in the views, policies and functions that they lead to. */
  async learn(sql: string): Promise<void> {
    const seen = new Set<string>();
    // The empty name makes sure of a first query, which brings the operators.
    for (let words = ['', ...wordsOf(sql)]; words.length > 0;) {
      await this.read(words);
      for (const word of words) seen.add(word);
      const code = words.flatMap((word) => codeOf(this.meaningsOf(word)));
      const next = [...wordsOf([...new Set(code)].join('\n')), ...this.operators.map((operator) => operator.function)];
      words = next.filter((word) => !seen.has(word));
    }
  }

  /** Statements that arrive together share one query, since the relay needs the connection too. */
  private async read(words: readonly string[]): Promise<void> {
    const unknown = (): string[] => words.filter((word) => !this.names.has(word));
    for (let missing = unknown(); missing.length > 0; missing = unknown()) {
      for (const word of missing) this.wanted.add(word);
      await (this.reading ??= this.readWanted().finally(() => (this.reading = undefined)));
    }
  }

  private async readWanted(): Promise<void> {
    const names = [...this.wanted];
    this.wanted.clear();
    const [found] = await this.connection.rows<Meanings & { operators: CatalogOperator[] }>(queryFor(names));
    this.operators = found!.operators;
    for (const name of names) {
      const relations = found!.relations.filter((relation) => relation.name === name);
      const functions = found!.functions.filter((each) => each.name === name);
      this.names.set(name, relations.length + functions.length === 0 ? NOTHING : { relations, functions });
    }
  }
}

function codeOf({ relations, functions }: Meanings): string[] {
  return [
    ...relations.flatMap(({ definition, policies }) => [definition ?? '', ...policies]),
    ...functions.map(({ code }) => code ?? ''),
  ];
}

const list = (select: string): string => `(SELECT coalesce(json_agg(item), '[]') FROM (${select}) AS item)`;

const columnNames = (table: string, numbers: string): string =>
  `ARRAY(SELECT attname FROM unnest(${numbers}) WITH ORDINALITY AS key (number, place)
    JOIN pg_attribute ON attrelid = ${table} AND attnum = number ORDER BY place)`;

/** With an empty search path, PostgreSQL writes each name with its schema. The setting ends with the transaction. */
const qualified = (code: string): string => `CASE WHEN set_config('search_path', '', true) = '' THEN ${code} END`;

const extensionOf = (catalog: string, oid: string): string =>
  `(SELECT extname FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE classid = '${catalog}'::regclass AND objid = ${oid} AND deptype = 'e')`;

const COLUMNS = `SELECT attname AS name, t.typname AS type, t.typtype = 'e' AS "isEnum",
    coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation), true)
      AND (t.typname <> 'citext' OR lower('I') = 'i') AS "isComparable",
    attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated)
      AS "isRequired",
    (SELECT nullif(max(greatest(n_distinct, -n_distinct * c.reltuples)), 0) FROM pg_stats s
      WHERE schemaname = n.nspname AND tablename = c.relname AND s.attname = a.attname) AS variety
  FROM pg_attribute a JOIN pg_type own ON own.oid = atttypid
  JOIN pg_type t ON t.oid = coalesce(nullif(own.typbasetype, 0), own.oid)
  WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum`;

const FOREIGN_KEYS = `SELECT ${columnNames('conrelid', 'conkey')} AS columns, confrelid::int8 AS parent,
    ${columnNames('confrelid', 'confkey')} AS "parentColumns"
  FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f' AND convalidated AND conparentid = 0`;

const RELATIONS = `SELECT c.oid::int8, nspname AS schema, relname AS name,
    CASE WHEN relpersistence = 't' THEN 'temporary' ELSE relkind::text END AS kind,
    (SELECT ARRAY[rn.nspname, r.relname] FROM pg_class r JOIN pg_namespace rn ON rn.oid = r.relnamespace
      WHERE r.oid = coalesce(pg_partition_root(c.oid), c.oid)) AS root,
    relkind = 'r' AND relhassubclass AS "hasHeirs",
    CASE WHEN relkind = 'v' THEN ${qualified('pg_get_viewdef(c.oid)')} END AS definition,
    ARRAY(SELECT ${qualified('pg_get_expr(polqual, polrelid)')} FROM pg_policy
      WHERE polrelid = c.oid AND relrowsecurity AND polcmd IN ('r', '*') AND polqual IS NOT NULL) AS policies,
    ${list(COLUMNS)} AS columns,
    (SELECT coalesce(json_agg(${columnNames('indrelid', '(indkey::int2[])[0:indnkeyatts - 1]')}), '[]') FROM pg_index
      WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL) AS "uniqueKeys",
    ${list(FOREIGN_KEYS)} AS "foreignKeys"
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname <> 'information_schema'`;

const FUNCTIONS = `SELECT proname AS name, nspname = 'pg_catalog' AS "isBuiltIn", prokind IN ('a', 'w') AS "isAggregate",
    proretset AS "returnsSet", provolatile AS volatility, ${extensionOf('pg_proc', 'p.oid')} AS extension,
    CASE WHEN nspname = 'pg_catalog' THEN NULL
      WHEN prokind = 'a' THEN (SELECT concat_ws(' ', aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn)
        FROM pg_aggregate WHERE aggfnoid = p.oid)
      WHEN lanname IN ('sql', 'plpgsql') THEN substr(pg_get_functiondef(p.oid), length('CREATE OR REPLACE '))
    END AS code
  FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
  WHERE prorettype <> 'trigger'::regtype AND NOT 'internal'::regtype = ANY (proargtypes)`;

const OPERATORS = `SELECT oprname::text AS symbol, proname AS function,
    oprname = '=' AND EXISTS (SELECT FROM pg_type WHERE oid IN (oprleft, oprright)
      AND (typcategory IN ('B', 'D', 'E', 'N', 'S') OR typname = 'uuid')) AS "redefinesEquality"
  FROM pg_operator o JOIN pg_proc p ON p.oid = oprcode
  WHERE o.oid >= ${FIRST_USER_OID} AND ${extensionOf('pg_operator', 'o.oid')} IS NULL
  UNION ALL SELECT '', proname, false FROM pg_cast c JOIN pg_proc p ON p.oid = castfunc
  WHERE c.oid >= ${FIRST_USER_OID} AND p.oid >= ${FIRST_USER_OID} AND ${extensionOf('pg_cast', 'c.oid')} IS NULL`;

function queryFor(names: readonly string[]): string {
  const among = `= ANY (ARRAY[${literals(names)}]::name[])`;
  return `SELECT ${list(`${RELATIONS} AND relname ${among}`)} AS relations,
    ${list(`${FUNCTIONS} AND proname ${among}`)} AS functions, ${list(OPERATORS)} AS operators`;
}
