import { Subject } from 'rxjs';
import { CacheGuardError, messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { isOutage, type PostgresConnection } from '../connection.js';
import {
  columnsOf,
  faultyTriggers,
  IS_TRACKABLE,
  mayRecord,
  membersOf,
  RELATIONS,
  schemaOf,
  triggerFunctions,
} from './catalog.js';
import type { KeyForm, Recording } from './trigger-function.js';
import type { FoundTable, Layout } from './layout.js';
import { dropLegacySql, setupSql, upSql } from './migration-sql.js';
import { identifier, literal, literals } from './names.js';
import { routinesOf } from './routines.js';

/** PostgreSQL 13 brought the transaction ids that never wrap around. */
const OLDEST_VERSION = 130_000;
/** For the queries whose time grows with the number of tables. */
const CATALOG_TIMEOUT_MS = 60_000;
/** A repair waits until the schema has stood still this long, so as not to get in a migration's way. */
const QUIET_MS = 1500;
/** While the app serves, a repair has one short try for a lock. */
const REPAIR_LOCK_TIMEOUTS_MS = [100];
const LONGEST_REPAIR_PAUSE_MS = 60_000;

/** A table's trigger function, and the state of its triggers. */
interface Installed {
  readonly source: string;
  readonly note: { isWatched: boolean; isTracked: boolean; columns: string[]; keys: string[]; ignored: string[] };
  readonly exists: boolean;
  readonly hasForeignPart: boolean;
  /** The function's owner, if that role may not write the records. */
  readonly barredOwner: string | null;
  readonly forms: Record<string, KeyForm> | null;
  readonly faults: { member: string; name: string; kind: string; fault: string; is_root: boolean; is_owned: boolean }[];
}

/** The error for a database that the module cannot work with as it is. */
export function unusable(problem: string): CacheGuardError {
  return new CacheGuardError('INVALID_USAGE', `CacheGuardPostgresModule cannot start: ${problem}`);
}

/** Knows what is installed in the database, and whether that serves this release. With `install`, it installs. */
export class Installation {
  /** Fires when the schema has changed, once `recording` has followed. */
  readonly changed = new Subject<void>();
  /** The tables that the options name. */
  named: readonly FoundTable[] = [];
  /** Why some of their changes go unrecorded. */
  problems: readonly string[] = [];
  /** Whether the table of records is there. */
  hasLog = false;
  /** Whether release 0.2.0's table of records is there, and this role may prune it. */
  hasLegacy = false;
  private path: readonly string[] = [];
  private installed = new Map<string, Installed>();
  private recordings = new Map<string, Recording>();
  private readonly partitions = new Set<number>();
  private version: string | null = null;
  private repairAt = Infinity;
  private repairPauseMs = 0;

  constructor(
    private readonly connection: PostgresConnection,
    private readonly layout: Layout,
    private readonly mayInstall: boolean,
    private readonly log: Log,
  ) {}

  /** The tables that have a trigger function, whichever release needs it. */
  get sources(): string[] {
    return [...this.installed.keys()];
  }

  /** What is recorded of a table; `undefined` unless this release tracks it and every change is recorded. */
  recording(source: string): Recording | undefined {
    return this.recordings.get(source);
  }

  /** Whether the options ask to track the table. */
  tracks(source: string): boolean {
    const isNamed = this.named.some((table) => table.source === source && ['track', 'except'].includes(table.role));
    if (!this.layout.tracksAll) return isNamed;
    return !isNamed && this.path.some((schema) => source.startsWith(`${identifier(schema)}.`));
  }

  /** The columns of a table that the options ignore. */
  ignored(source: string): readonly string[] {
    return this.named.find((table) => table.source === source && table.ignore.length > 0)?.ignore ?? [];
  }

  /** Throws unless the server and the named tables can be used. */
  async lookUp(): Promise<void> {
    const [server] = await this.connection.rows<{ version: number; is_replica: boolean; path: string[] }>(
      `SELECT current_setting('server_version_num')::integer AS version, pg_is_in_recovery() AS is_replica,
         current_schemas(false) AS path`,
    );
    if (server!.version < OLDEST_VERSION) throw unusable('it needs PostgreSQL 13 or later.');
    if (server!.is_replica) throw unusable('"connection" leads to a replica. Give it the primary.');
    this.path = server!.path;
    this.named = await this.connection.rows<FoundTable>(this.layout.found);
    for (const { problem } of this.named) if (problem) throw unusable(problem);
    if (this.named.some(({ role }) => role === 'except') && (await this.trackedOnPath()).length === 0) {
      throw unusable('"track.except" leaves no table to track.');
    }
  }

  /** Installs if it may. Resolves to the reason for not starting, if what is then installed does not serve. */
  async prepare(): Promise<CacheGuardError | undefined> {
    await this.checkPrivileges();
    const failure = this.mayInstall ? await this.install() : undefined;
    const missing = await this.missingObjects();
    if (missing.length === 0) await this.inspectInTurn();
    await this.refresh();
    const tracksNone = this.recordings.size === 0 && (await this.trackedOnPath()).length > 0;
    const problems = [...this.problems, ...(tracksNone ? ['the triggers for "track" are not installed'] : [])];
    if (problems.length + missing.length === 0) return undefined;
    if (failure) {
      return unusable(
        `the triggers could not be installed: ${messageOf(failure)}. That takes the TRIGGER privilege on each table, ` +
          'CREATE on the schema, and a moment in which no transaction is writing to the table.',
      );
    }
    const causes = (problems.length > 0 ? problems : missing.map((name) => `${name} does not exist`)).join('; ');
    return unusable(`${causes}. Set "install: true", or run this, which migrationSql() gives:\n${upSql(this.layout)}`);
  }

  /** Has the database record what has changed in its schema. */
  async inspect(): Promise<void> {
    const call = `${this.layout.names.own('inspect')}(${this.version ? literal(this.version) : 'NULL'})`;
    [this.version] = await this.connection.json<[string | null]>(`SELECT to_json(ARRAY[${call}])`, CATALOG_TIMEOUT_MS);
  }

  /** Inspects at once if rows have come from a new partition. It could be emptied or dropped before the next look. */
  async notePartitions(oids: readonly number[]): Promise<void> {
    if (oids.every((oid) => this.partitions.has(oid))) return;
    await this.inspect();
    if (this.version !== null) for (const oid of oids) this.partitions.add(oid);
  }

  /** Reads again what is installed. */
  async refresh(): Promise<void> {
    const { names } = this.layout;
    const [{ tables, hasLegacy, hasLog }] = (await this.connection.rows(
      `SELECT has_table_privilege(to_regclass(${literal(names.legacy('changes'))}), 'DELETE') IS TRUE AS "hasLegacy",
       to_regclass(${literal(names.own('changes'))}) IS NOT NULL AS "hasLog", ARRAY(
         SELECT to_json(installed) FROM (
           SELECT source, note, relation IS NOT NULL AS exists,
             CASE WHEN NOT (${mayRecord(literal(names.own('changes')))}) THEN proowner::regrole END AS "barredOwner",
             (SELECT json_object_agg(name, form) FROM (${columnsOf('relation')}) AS c WHERE form IS NOT NULL) AS forms,
             ARRAY(SELECT to_json(f) FROM (${faultyTriggers('relation', 'proname')}) AS f) AS faults,
             EXISTS (SELECT FROM (${membersOf('relation')}) AS m JOIN pg_foreign_table ON ftrelid = member)
               AS "hasForeignPart"
           FROM (${this.functions} OFFSET 0) AS functions
         ) AS installed) AS tables`,
    )) as [{ tables: Installed[]; hasLegacy: boolean; hasLog: boolean }];
    this.hasLog = hasLog;
    this.hasLegacy = hasLegacy;
    this.installed = new Map(tables.map((table) => [table.source, table]));
    this.problems = this.named.flatMap(({ source, role, columns }) =>
      role === 'watch' || role === 'track' ? (this.problemOf(source, role, columns) ?? []) : [],
    );
    this.recordings = new Map();
    for (const { source, note, forms, hasForeignPart } of tables) {
      if (!hasLog || !this.tracks(source) || hasForeignPart || this.problemOf(source, 'track')) continue;
      const ignored = new Set(this.ignored(source));
      const keys = Object.entries(forms ?? {}).filter(([name]) => note.keys.includes(name) && !ignored.has(name));
      this.recordings.set(source, { keys: new Map(keys), ignored });
    }
    this.repairAt = performance.now() + QUIET_MS;
    this.changed.next();
  }

  /** Follows a schema change, such as a new table or a lost trigger, or else says what is to be done. */
  async repair(): Promise<void> {
    if (performance.now() < this.repairAt) return;
    // pg_restore would fail on an object that a repair has created first.
    const restoring = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_restore'`;
    if ((await this.connection.rows(restoring)).length > 0) return;
    const failure = (await this.enableAlways()) ?? (this.mayInstall ? await this.install(true) : undefined);
    this.repairPauseMs = failure ? Math.min(2 * this.repairPauseMs + 500, LONGEST_REPAIR_PAUSE_MS) : 0;
    this.repairAt = failure ? performance.now() + this.repairPauseMs : Infinity;
    if (!failure) return this.advise();
    // The first tries often meet the lock of another instance, or of a writer.
    if (this.repairPauseMs > 2000)
      this.warn(`The triggers could not be brought up to date yet: ${messageOf(failure)}.`);
  }

  private get functions(): string {
    const { names } = this.layout;
    const home = `coalesce(${schemaOf(literal(names.own('needs')))}, ${schemaOf(literal(names.own('changes')))})`;
    return triggerFunctions(names.prefix, home);
  }

  /** Start-up must not go on before the comparison, so it waits a while for whoever else installs or compares. */
  private async inspectInTurn(): Promise<void> {
    const { names } = this.layout;
    await this.inspect();
    if (this.version !== null) return;
    const sql = `SELECT pg_advisory_xact_lock(hashtext('${names.prefix}')); SELECT ${names.own('inspect')}(NULL)`;
    await this.attempt(() => this.connection.migrate(sql));
  }

  private problemOf(source: string, role: 'watch' | 'track', columns: readonly string[] = []): string | undefined {
    const table = this.installed.get(source);
    if (!table?.note[role === 'watch' ? 'isWatched' : 'isTracked'])
      return `the triggers of ${source} are not installed`;
    if (!table.exists) return `the table ${source} does not exist`;
    const { note, faults, barredOwner } = table;
    if (barredOwner) {
      const changes = this.layout.names.own('changes');
      return `the triggers of ${source} run as ${barredOwner}, who may not insert into ${changes} (check its privileges and row-level security)`;
    }
    if (columns.some((name) => !note.columns.includes(name))) return `the triggers of ${source} record other columns`;
    const unwanted = note.ignored.find((name) => !this.ignored(source).includes(name));
    if (unwanted !== undefined) return `the triggers of ${source} ignore the column ${identifier(unwanted)}`;
    // A partition's TRUNCATE also shows in the catalog.
    const lost = faults.find(({ fault, kind, is_root }) => fault !== 'weak' && (kind === 'row' || is_root));
    return lost && `the ${lost.kind === 'row' ? 'row' : 'TRUNCATE'} trigger of ${lost.member} is ${lost.fault}`;
  }

  /** Each table has a transaction of its own, so that no writer waits behind the lock on another. Gives the last error. */
  private async install(isRepair = false): Promise<unknown> {
    const timeouts = isRepair ? REPAIR_LOCK_TIMEOUTS_MS : undefined;
    const migrate = (sql: string): Promise<unknown> => this.attempt(() => this.connection.migrate(sql, timeouts));
    let failure = await migrate(setupSql(this.layout));
    if ((await this.missingObjects()).length > 0) return failure;
    const done: string[] = [];
    for (const source of await this.outdated()) {
      // Whoever has disabled a trigger while the app runs means to load data, and will enable it again.
      if (isRepair && this.installed.get(source)?.faults.some(({ fault }) => fault === 'disabled')) continue;
      const error = await migrate(`SELECT ${this.layout.names.own('install')}(${literal(source)})`);
      if (error) failure = error;
      else done.push(source);
    }
    if (done.length > 0) this.log.info(`Brought the triggers of ${done.join(', ')} up to date.`);
    return failure;
  }

  /** ENABLE TRIGGER ALL leaves a trigger that bulk loads and logical replication pass by. Only its mode is put back. */
  private async enableAlways(): Promise<unknown> {
    let failure: unknown;
    for (const { source, faults } of this.installed.values()) {
      for (const { member, name, is_owned } of faults.filter(({ fault }) => fault === 'weak')) {
        const sql = `ALTER TABLE ${member} ENABLE ALWAYS TRIGGER ${name}`;
        if (is_owned) failure ??= await this.attempt(() => this.connection.migrate(sql, REPAIR_LOCK_TIMEOUTS_MS));
        else this.warn(`Writes to ${source} as a replica are not recorded, until its owner runs migrationSql().`);
      }
    }
    return failure;
  }

  private async advise(): Promise<void> {
    if ((await this.missingObjects()).length > 0) return;
    if (this.hasLegacy) {
      const advice = 'The triggers of release 0.2.0 still record too. Once none of its instances will run again, run:';
      this.log.infoOnce(advice, `${advice}\n${dropLegacySql(this.layout.names)}`);
    }
    if (!this.mayInstall && (await this.outdated()).length > 0) {
      this.warn(
        'The schema has changed since migrationSql() was last run. Run it again: until then, writes to altered tables ' +
          'are slower, and new tables and indexes are not tracked.',
      );
    }
  }

  /** The tables whose function or triggers differ from what the releases need, as far as this role could tell. */
  private async outdated(): Promise<string[]> {
    const rows = await this.connection.rows<{ source: string }>(
      `SELECT source FROM ${this.layout.names.own('wanted')}(NULL) AS wanted FULL JOIN (${this.functions}) AS f USING (source)
       WHERE wanted.source IS NULL OR (is_named OR prosrc IS NOT NULL OR has_table_privilege(wanted.relation, 'TRIGGER'))
         AND wanted.relation IS NOT NULL AND (code IS DISTINCT FROM prosrc OR EXISTS (
           SELECT FROM (${faultyTriggers('wanted.relation', 'wanted.proname')}) AS faults
           WHERE CASE fault WHEN 'weak' THEN is_owned ELSE ${this.mayInstall} OR kind = 'row' OR is_root END))
       ORDER BY 1`,
      CATALOG_TIMEOUT_MS,
    );
    return rows.map(({ source }) => source);
  }

  /** The tables that `track: true` stands for, or that `except` leaves. */
  private async trackedOnPath(): Promise<string[]> {
    if (!this.layout.tracksAll) return [];
    const rows = await this.connection.rows<{ source: string }>(
      `SELECT source FROM (${RELATIONS}) AS relations WHERE ${IS_TRACKABLE} AND nspname = ANY (current_schemas(false))`,
    );
    return rows.map(({ source }) => source).filter((source) => this.tracks(source));
  }

  private async missingObjects(): Promise<string[]> {
    const { names } = this.layout;
    const tables = ['changes', 'state', 'needs'].map((name) => names.own(name));
    const routines = routinesOf(names).map(({ name }) => names.own(name));
    const rows = await this.connection.rows<{ name: string }>(
      `SELECT name FROM unnest(ARRAY[${literals(tables)}]) AS name WHERE to_regclass(name) IS NULL
       UNION ALL SELECT name FROM unnest(ARRAY[${literals(routines)}]) AS name WHERE to_regproc(name) IS NULL`,
    );
    return rows.map(({ name }) => name);
  }

  /** Throws, with the statement that grants them, if the role lacks privileges on the module's own tables. */
  private async checkPrivileges(): Promise<void> {
    const tables = ['changes', 'state'].map((name) => this.layout.names.own(name));
    const [lacking] = await this.connection.rows<{ role: string; is_hidden: boolean }>(
      `SELECT quote_ident(current_user) AS role, row_security_active(relation) AS is_hidden
       FROM unnest(ARRAY[${literals(tables)}]) AS name, to_regclass(name) AS relation,
         unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS privilege
       WHERE NOT has_table_privilege(relation, privilege) OR row_security_active(relation)`,
    );
    if (!lacking) return;
    if (lacking.is_hidden) throw unusable(`row-level security hides ${tables.join(' or ')} from ${lacking.role}.`);
    const grant = `GRANT SELECT, INSERT, UPDATE, DELETE ON ${tables.join(', ')} TO ${lacking.role};`;
    throw unusable(`the role ${lacking.role} lacks a privilege (permission denied). Have the owner run:\n${grant}`);
  }

  /** Resolves to the error, unless that is an outage. */
  private async attempt(work: () => Promise<void>): Promise<unknown> {
    try {
      return await work();
    } catch (error) {
      if (isOutage(error)) throw error;
      return error;
    }
  }

  private warn(message: string): void {
    this.log.warnOnce(message, message);
  }
}
