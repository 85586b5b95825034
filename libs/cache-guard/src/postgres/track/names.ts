/*
 * What the names in a statement stand for. The driver reports neither the search path nor the role, so a name without a
 * schema stands for everything of that name, unless the result shows which one was meant.
 */
import type { Recording } from '../schema/trigger-function.js';
import { identifier } from '../schema/names.js';
import { wordsOf, type Catalog, type CatalogFunction, type CatalogRelation } from './catalog.js';
import { ANY_TABLE } from './tags.js';
import { TooComplex, Untracked } from './untracked.js';

/** Volatile functions that neither read a table nor leave anything behind in one. */
const HARMLESS_FUNCTIONS = /^(random\w*|gen_random_uuid|uuidv\d|clock_timestamp|timeofday|pg_sleep\w*|set_config)$/;
/** These count as stable, but read a table that a string names, or a catalog, where no trigger reports changes. */
const HIDDEN_READERS = /_to_xml|_description$|^(pg_get_|to_reg|enum_(range|first|last)$)/;
/** Extensions whose compiled functions read no table of the app's, though not all of them are immutable. */
const HARMLESS_EXTENSIONS = new Set(['citext', 'hstore', 'ltree', 'pg_trgm', 'pgcrypto', 'unaccent', 'uuid-ossp']);
/** Drivers and ORMs read these when they connect, which may be during a load. */
const CONNECTION_CATALOGS = new Set(['pg_type', 'pg_range', 'pg_namespace', 'pg_database']);
const WRITING_WORDS = 'insert update delete merge truncate create alter drop refresh lock share notify'.split(' ');
/** IN, LIKE, ORDER BY and their like use these without spelling them. */
const IMPLIED_OPERATOR = /^([<>]?=?|<>|!?~~?\*?)$/;
const KINDS: Readonly<Record<string, string>> = {
  m: 'a materialized view',
  f: 'a foreign table',
  S: 'a sequence',
  temporary: 'a temporary table',
};

/** Finds the recording of `"schema"."table"`; `undefined` if its changes are not reported. */
export type Recordings = (table: string) => Recording | undefined;

/** A table whose changes are reported. */
export interface TrackedTable extends Pick<Recording, 'keys'> {
  /** `"schema"."table"` */
  readonly name: string;
}

/** What a function does to the rows of the query that calls it. */
export interface Call {
  readonly isAggregate: boolean;
  readonly returnsSet: boolean;
  /** Whether it is sure to be PostgreSQL's function of that name. */
  readonly isBuiltIn: boolean;
}

/** The relations whose columns a result shows, as PostgreSQL described it, less those named with their schema. */
type Evidence = ReadonlySet<number>;

const qualifiedName = (parts: readonly string[]): string => parts.map(identifier).join('.');

/** Resolves the names of one statement, and collects what it reads in ways that cannot be narrowed. */
export class Names {
  /** The tables that it depends on as a whole, each with the reason. */
  readonly wholeTables = new Map<string, string>();
  /** The views whose definition it depends on, and {@link ANY_TABLE} for the definitions of functions. */
  readonly definitions = new Set<string>();
  private readonly followed = new Set<CatalogRelation | CatalogFunction>();

  constructor(
    private readonly catalog: Catalog,
    private readonly recordings: Recordings,
    private readonly evidence: Evidence,
  ) {}

  /** Every relation that the name may stand for; at least one. */
  relations(name: string, schema: string | undefined): readonly CatalogRelation[] {
    const all = this.catalog.meaningsOf(name).relations;
    const shown = all.filter(({ oid }) => this.evidence.has(oid));
    const found = schema === undefined ? (shown.length === 1 ? shown : all) : all.filter((it) => it.schema === schema);
    if (found.length > 0) return found;
    throw new Untracked(
      `it reads ${qualifiedName(schema === undefined ? [name] : [schema, name])}, which is not known`,
    );
  }

  /** The table under which a relation's changes are reported; `undefined` if its changes do not matter. */
  tracked({ schema, name, kind, root }: CatalogRelation): TrackedTable | undefined {
    if (schema === 'pg_catalog' && CONNECTION_CATALOGS.has(name)) return undefined;
    const recording = kind in KINDS ? undefined : this.recordings(qualifiedName(root));
    if (recording) return { name: qualifiedName(root), keys: recording.keys };
    throw new Untracked(`it reads ${qualifiedName([schema, name])}, which is ${KINDS[kind] ?? 'not tracked'}`);
  }

  /** Notes that the statement reads through a view. */
  addView({ schema, name }: CatalogRelation): void {
    this.definitions.add(qualifiedName([schema, name]));
  }

  /** Whether a function has this name, in which case `row.name` may call it. */
  isFunction(name: string): boolean {
    return this.catalog.meaningsOf(name).functions.some(({ isBuiltIn }) => !isBuiltIn);
  }

  /** Notes a call of the function, and so of every one that it may be. */
  call(name: string, schema: string | undefined): Call {
    const all = this.catalog.meaningsOf(name).functions;
    // The parser turns syntax such as AT TIME ZONE into calls whose names are not in the text.
    if (all.length === 0 && schema !== 'pg_catalog') throw new Untracked(`it calls ${name}(), which is not known`);
    for (const each of all) this.followFunction(each);
    const isAggregate = all.some((each) => each.isAggregate);
    if (isAggregate && !all.every((each) => each.isAggregate)) throw new TooComplex(`${name}() may be an aggregate`);
    return {
      isAggregate,
      returnsSet: all.some((each) => each.returnsSet),
      isBuiltIn: all.every((each) => each.isBuiltIn),
    };
  }

  /** Notes the functions behind those of the app's operators and casts that the SQL may use. */
  followOperators(sql: string): void {
    for (const operator of this.catalog.operators) {
      if (!IMPLIED_OPERATOR.test(operator.symbol) && !sql.includes(operator.symbol)) continue;
      for (const each of this.catalog.meaningsOf(operator.function).functions) this.followFunction(each);
    }
  }

  /** Depends on all of every table that the SQL mentions, also through views, policies and functions. */
  followWords(sql: string, reason: string): void {
    const words = wordsOf(sql);
    if (words.has('information_schema') || /\bu&"/i.test(sql)) throw new Untracked('it reads what cannot be followed');
    this.followOperators(sql);
    for (const word of words) {
      const { relations, functions } = this.catalog.meaningsOf(word);
      for (const relation of relations) this.followRelation(relation, reason);
      for (const each of functions) this.followFunction(each);
    }
  }

  private followRelation(relation: CatalogRelation, reason: string): void {
    if (this.followed.has(relation)) return;
    this.followed.add(relation);
    if (relation.kind === 'v') this.addView(relation);
    else {
      const table = this.tracked(relation);
      if (table) this.wholeTables.set(table.name, reason);
    }
    for (const sql of [relation.definition ?? '', ...relation.policies]) this.followWords(sql, reason);
  }

  private followFunction(called: CatalogFunction): void {
    if (this.followed.has(called)) return;
    this.followed.add(called);
    const problem = problemOf(called);
    if (problem !== undefined) throw new Untracked(`it calls ${called.name}(), which ${problem}`);
    if (called.code === null) return;
    this.definitions.add(ANY_TABLE);
    this.followWords(called.code, `${called.name}() may read it`);
  }
}

/** Why a function's result cannot be tracked, if it cannot. */
function problemOf({ name, isBuiltIn, volatility, extension, code }: CatalogFunction): string | undefined {
  if (code !== null) {
    const words = wordsOf(code);
    if (words.has('execute')) return 'builds its SQL as it runs';
    return volatility === 'v' && WRITING_WORDS.some((word) => words.has(word)) ? 'may write or lock' : undefined;
  }
  const isHarmless = isBuiltIn
    ? HARMLESS_FUNCTIONS.test(name) || (volatility !== 'v' && !HIDDEN_READERS.test(name))
    : volatility === 'i' || HARMLESS_EXTENSIONS.has(extension ?? '');
  return isHarmless ? undefined : 'may read or change what is not tracked';
}
