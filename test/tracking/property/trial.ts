/* The property: whenever a change alters a statement's result, it invalidates one of the tags of that result. */
import { parseRecord, rowChangeOf } from '../../../libs/cache-guard/src/postgres/relay/record.js';
import type { SentStatement } from '../../../libs/cache-guard/src/postgres/track/plan.js';
import { StatementReader } from '../../../libs/cache-guard/src/postgres/track/statement-reader.js';
import { tagsOfChange, type RowChange } from '../../../libs/cache-guard/src/postgres/track/tags.js';
import type { PostgresServer } from '../../../tools/postgres/postgres-server.js';
import { Random } from '../../chaos/random.js';
import { trackedDatabase, type TrackedDatabase } from '../tracked-database.js';
import { Schema, TABLES, VALUES } from './schema.js';
import { StatementWriter } from './statements.js';

/** The code on trial: the library's, or a mutant of it. */
export const LIBRARY = { StatementReader, tagsOfChange };
export type Library = typeof LIBRARY;

const NAMES = Array.from({ length: 30 }, (_, at) => [`x${at}`, `o${at}`, `m${at}`, `k${at}`]).flat();

export interface Size {
  /** For each schema. The data moves on between rounds. */
  rounds: number;
  /** For each round. */
  statements: number;
  changes: number;
  /** How many of the statements are run again after each change. */
  checks: number;
}

/** What the suite runs, and the mutants meet. */
export const QUICK: Size = { rounds: 2, statements: 70, changes: 130, checks: 70 };

/** A result, with the changes that were seen to alter it. */
interface Load {
  sent: SentStatement;
  alteredBy: { sql: string; rows: RowChange[] }[];
}

/** Tries each change inside the server and undoes it, so that all of a round's changes meet the same results. */
const tryChanges = (records: string) => `
  CREATE FUNCTION pg_temp.try_changes(changes json) RETURNS TABLE (at int, recorded json, results text[]) LANGUAGE plpgsql AS $$
  DECLARE change json; statement text; result text;
  BEGIN
    at := -1;
    FOR change IN SELECT json_array_elements(changes) LOOP
      at := at + 1; results := '{}'; recorded := NULL;
      BEGIN
        EXECUTE change ->> 'sql';
        SET CONSTRAINTS ALL IMMEDIATE;
        SELECT json_agg(r) INTO recorded FROM ${records} r WHERE xid = pg_current_xact_id();
        IF recorded IS NOT NULL THEN
          SET LOCAL ROLE reader;
          FOR statement IN SELECT json_array_elements_text(change -> 'checks') LOOP
            EXECUTE 'EXECUTE s' || statement INTO result;
            results := results || result;
          END LOOP;
          RETURN NEXT;
        END IF;
        RAISE no_data_found;
      EXCEPTION WHEN no_data_found OR integrity_constraint_violation THEN NULL;
      END;
    END LOOP;
  END $$`;

/** One random schema, and what its statements and changes did. */
export class Trial {
  readonly counts = { changes: 0, rows: 0, statements: 0, checks: 0, altered: 0 };
  private readonly catalog = new Map<string, Promise<any[]>>();
  private readonly readers = new Map<Library, StatementReader>();

  private constructor(
    private readonly random: Random,
    private readonly schema: Schema,
    private readonly db: TrackedDatabase,
  ) {}

  static async start(server: PostgresServer, seed: number): Promise<Trial> {
    const random = new Random(Math.imul(seed, 0x9e3779b1));
    const schema = new Schema(random, seed);
    const role =
      'DO $$ BEGIN CREATE ROLE reader; EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL; END $$';
    const db = await trackedDatabase(server, `${role}; ${schema.sql}`);
    await db.client.query(`SET plan_cache_mode = force_generic_plan; ${tryChanges(db.records)}`);
    return new Trial(random, schema, db);
  }

  /** Moves the data on, loads new statements, and tries changes on them. */
  async round({ statements, changes, checks }: Size): Promise<Load[]> {
    const { random, schema, db, counts } = this;
    await this.moveOn();
    const loads: (Load & { result: string; name: number })[] = [];
    await db.client.query('DEALLOCATE ALL; SET ROLE reader');
    while (loads.length < statements) {
      const load = await this.load(loads.length);
      if (load) loads.push({ ...load, name: loads.length, alteredBy: [] });
    }
    await db.client.query('RESET ROLE');
    const readersOf = new Map(
      TABLES.map((it) => [it, loads.filter(({ sent }) => RegExp(`${it}| v |f\\(`).test(sent.text))]),
    );
    const tried = Array.from({ length: changes }, () => {
      const { table, sql } = schema.change();
      const readers = readersOf.get(table)!;
      const first = random.below(readers.length);
      return {
        sql,
        checks: [...readers.slice(first), ...readers.slice(0, first)].slice(0, checks).map(({ name }) => name),
      };
    });
    const outcomes = await db.client.query('SELECT * FROM pg_temp.try_changes($1)', [JSON.stringify(tried)]);
    for (const { at, recorded, results } of outcomes.rows) {
      const { sql, checks } = tried[at]!;
      const rows = (recorded as object[]).flatMap(
        (record) => rowChangeOf(parseRecord(Object.values(record) as any)) ?? [],
      );
      const altered = checks.map((name) => loads[name]!).filter(({ result }, index) => result !== results[index]);
      for (const load of altered) load.alteredBy.push({ sql, rows });
      counts.changes++;
      counts.rows += rows.length;
      counts.checks += checks.length;
      counts.altered += altered.length;
    }
    counts.statements += statements;
    return loads;
  }

  /** Describes the first result that would have outlived a change to it, or that was not tracked. */
  async faultOf(library: Library, loads: readonly Load[]): Promise<string | undefined> {
    const { db, catalog } = this;
    const rows = (select: string) =>
      catalog.get(select) ?? catalog.set(select, db.connection.rows(select)).get(select)!;
    if (!this.readers.has(library)) {
      this.readers.set(library, new library.StatementReader({ rows }, db.recordings));
      // One query for all names, in place of one for each statement.
      await this.readers.get(library)!.dependenciesOf({ text: `SELECT ${NAMES.map((name) => `true AS ${name}`)}` });
    }
    const lost = new Map<RowChange[], string[]>();
    const tagsOf = (rows: RowChange[]) =>
      lost.get(rows) ?? lost.set(rows, rows.flatMap(library.tagsOfChange)).get(rows)!;
    for (const { sent, alteredBy } of loads) {
      if (library !== LIBRARY && alteredBy.length === 0) continue;
      const found = await this.readers.get(library)!.dependenciesOf(sent);
      if (found.untracked !== undefined) {
        if (library === LIBRARY) return `Not tracked, since ${found.untracked}: ${sent.text}`;
        continue;
      }
      const lists = [new Set(found.tags), new Set(found.wideTags)];
      const missed = alteredBy.find(({ rows }) => lists.some((tags) => !tagsOf(rows).some((tag) => tags.has(tag))));
      if (!missed) continue;
      const facts = [sent.text, JSON.stringify([sent.values, sent.rows]), missed.sql, JSON.stringify(missed.rows)];
      return ['A result outlived a change.', ...facts, found.tags.join(' '), this.schema.sql].join('\n\n');
    }
    return undefined;
  }

  close(): Promise<void> {
    return this.db.close();
  }

  private async moveOn(): Promise<void> {
    const inserts = Array.from({ length: this.counts.statements === 0 ? 90 : 15 }, (_, at) =>
      this.schema.insert(TABLES[at % 3]!),
    );
    const changes = Array.from({ length: 15 }, () => this.schema.change().sql);
    const trims = TABLES.map((it) => `DELETE FROM ${it} WHERE n IN (SELECT n FROM ${it} ORDER BY n DESC OFFSET 5)`);
    const attempts = [...changes, ...inserts, ...trims].map(
      (sql) =>
        `BEGIN SET CONSTRAINTS ALL IMMEDIATE; ${sql}; EXCEPTION WHEN integrity_constraint_violation THEN NULL; END;`,
    );
    await this.db.client.query(`DO $$ BEGIN ${attempts.join('\n')} END $$; DELETE FROM ${this.db.records}`);
    await this.db.client.query(`VACUUM ${TABLES}, ${this.db.records}`);
    const ids = Array.from({ length: VALUES }, (_, n) => `WHEN '${this.schema.key(n)}' THEN ${n}`).join(' ');
    const lists = TABLES.map((table) => `ARRAY(SELECT CASE id ${ids} END FROM ${table}) AS ${table}`);
    const { rows } = await this.db.client.query(`SELECT ${lists}`);
    for (const table of TABLES) this.schema.present.set(table, rows[0][table]);
  }

  /** Sends a random statement, and prepares one that gives its result as a text. */
  private async load(name: number): Promise<{ sent: SentStatement; result: string } | undefined> {
    const { client } = this.db;
    const { text, values, inline, isOrdered } = new StatementWriter(this.random, this.schema).write();
    const all = `coalesce(string_agg(row, '|' ${isOrdered ? '' : 'ORDER BY row'}), '')`;
    // Of equal values that are spelt differently, a group may show any.
    const row = this.schema.keyType === 'numeric' ? `regexp_replace(q::text, '\\.0+', '', 'g')` : 'lower(q::text)';
    try {
      const { fields, rows } = await client.query({ text, values, rowMode: name % 2 ? 'array' : undefined } as any);
      // An empty result is worth less, and a large one costs more.
      if (rows.length > 20 || (rows.length === 0 && this.random.below(2) === 0)) return undefined;
      const digest = `SELECT ${all} AS result FROM (SELECT ${row} COLLATE "C" AS row FROM (${inline}) q OFFSET 0) rows`;
      const [, { rows: results }] = (await client.query(`PREPARE s${name} AS ${digest}; EXECUTE s${name}`)) as any;
      return { sent: { text, values, fields, rows }, result: results[0].result };
    } catch (error: any) {
      // The classes of invalid SQL, and of what PostgreSQL does not support.
      if (/^(42|0A)/.test(error.code)) return undefined;
      throw error;
    }
  }
}
