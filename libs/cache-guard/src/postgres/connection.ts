import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { BehaviorSubject, firstValueFrom, race, Subject } from 'rxjs';
import { untraced } from '../support/untraced.js';
import { AS_TEXT } from '../databases/drivers/pg.js';
import type { CacheGuardPostgresOptions } from './options.js';

/** After this long without a reply, nobody is kept waiting for one. */
const SILENCE_MS = 1500;
/** After this long, the connection is given up for a new one. */
const TIMEOUT_MS = 5000;
/**
 * How long each attempt of a migration waits for a lock, while writers queue up behind it. The first give way before
 * PostgreSQL would end a deadlock by failing someone. The last are long enough to make autovacuum give way.
 */
const LOCK_TIMEOUTS_MS = [250, 500, 1500, 3000, 3000];
/** Lets the writers through between two attempts. */
const LOCK_PAUSE_MS = 500;
const MIGRATION_TIMEOUT_MS = 60_000;
/** The SQLSTATEs of a lock timeout and of a deadlock. */
const LOCK_FAILURES = ['55P03', '40P01'];
/** At a stricter level, which may be the default, our reads could make the app's transactions fail. */
const ISOLATION = 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED;';
/** Node's network errors, and the SQLSTATE classes of a broken connection, of no resources and of a restart. */
const OUTAGE_CODE = /^(E[A-Z]+|EAI_AGAIN|(08|53|57)\w{3})$/;
/** pg's own errors have no code. */
const OUTAGE_MESSAGE = /^(Connection terminated|Query read timeout|timeout e)/;

/** The clients of every app's module. */
const ownClients = new WeakSet<object>();

/** Whether a client of `pg` is the module's, so that its statements are not the app's. */
export function isOwnClient(client: object | undefined): boolean {
  return client !== undefined && ownClients.has(client);
}

/** Whether waiting may cure the error, unlike a refusal such as a wrong password. */
export function isOutage(error: unknown): boolean {
  const { code, message } = error as NodeJS.ErrnoException;
  return code === undefined ? OUTAGE_MESSAGE.test(message) : OUTAGE_CODE.test(code);
}

/**
 * The module's one connection. It is never one of the app's, which the requests that wait for it may all be holding.
 * Every call is a transaction of its own and leaves nothing in the session, as PgBouncer needs.
 */
export class PostgresConnection {
  /** `true` from a statement that is overdue until one ends in time. */
  readonly silent = new BehaviorSubject(false);
  /** The parsers that the app's own queries use. */
  readonly types: pg.CustomTypesConfig;
  readonly pool: pg.Pool;
  private client: pg.PoolClient | undefined;
  /** Fails on closing. A pool that has ended leaves the statements in its queue waiting until their timeout. */
  private readonly closed = new Subject<never>();

  constructor(given: NonNullable<CacheGuardPostgresOptions['connection']>) {
    const appPool = typeof given === 'object' && 'query' in given ? given : undefined;
    const config =
      typeof given === 'string' ? { connectionString: given } : (appPool?.options ?? (given as pg.PoolConfig));
    this.types = config.types ?? pg.types;
    // A pool hides its password from copying.
    const own = { password: config.password, max: 1, connectionTimeoutMillis: TIMEOUT_MS };
    this.pool = new pg.Pool({ fallback_application_name: 'nestjs-cache-guard', ...config, ...own });
    // A broken connection fails the statement that meets it. Unheard, its event would end the process.
    this.pool.on('error', () => undefined).on('connect', (client) => ownClients.add((this.client = client)));
    // Apps set the role and the search path there.
    for (const listener of appPool?.listeners('connect') ?? []) this.pool.on('connect', listener as () => void);
  }

  /** The rows of a SELECT. */
  async rows<Row>(select: string, timeoutMs?: number): Promise<Row[]> {
    return (
      (await this.json<Row[] | null>(`SET LOCAL jit = off; SELECT json_agg(r) FROM (${select}) AS r`, timeoutMs)) ?? []
    );
  }

  /** The one JSON value that a statement gives. */
  async json<Value>(statement: string, timeoutMs?: number): Promise<Value> {
    return JSON.parse((await this.send(statement, timeoutMs)).rows[0]![0]) as Value;
  }

  /** Writes what only saves work if it lasts, so it waits for no disk or standby. Resolves to the number of rows. */
  async write(statement: string): Promise<number> {
    return (await this.send(`SET LOCAL synchronous_commit = off; ${statement}`)).rowCount ?? 0;
  }

  /** Runs a statement that needs locks, and tries again a few times if it does not get them soon. */
  async migrate(statement: string, [timeoutMs, ...later] = LOCK_TIMEOUTS_MS): Promise<void> {
    try {
      await this.send(`SET LOCAL lock_timeout = ${timeoutMs}; ${statement}`, MIGRATION_TIMEOUT_MS);
    } catch (error) {
      if (later.length === 0 || !LOCK_FAILURES.includes((error as pg.DatabaseError).code!)) throw error;
      await sleep(LOCK_PAUSE_MS);
      await this.migrate(statement, later);
    }
  }

  /** Breaks off the statement under way, and those that wait for it. */
  async close(): Promise<void> {
    this.closed.error(new Error('The connection has been closed.'));
    // Lets the pool start a statement that it has just been given, which ends that statement's timer.
    await nextTurn();
    const ended = this.pool.end();
    void (this.client as pg.Client | undefined)?.end();
    await ended;
  }

  /** Sends several statements as one transaction, which rules out parameters, and gives the last one's result. */
  private async send(statements: string, timeoutMs = TIMEOUT_MS): Promise<pg.QueryArrayResult> {
    const query = { text: ISOLATION + statements, rowMode: 'array' as const, types: AS_TEXT, query_timeout: timeoutMs };
    let isOverdue = false;
    const timer = setTimeout(() => this.silent.next((isOverdue = true)), SILENCE_MS);
    try {
      const sent = untraced(() => this.pool.query(query));
      return [await firstValueFrom(race(sent, this.closed))].flat().at(-1)!;
    } finally {
      clearTimeout(timer);
      if (!isOverdue) this.silent.next(false);
    }
  }
}
