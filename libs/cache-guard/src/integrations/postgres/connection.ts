import { setImmediate as nextTurn } from 'node:timers/promises';
import pg from 'pg';
import { BehaviorSubject } from 'rxjs';
import type { CacheGuardPostgresOptions } from './options.js';

/** After this long without a reply, nobody is kept waiting for one. */
const SILENCE_MS = 1500;
/** After this long, the connection is given up for a new one. */
const TIMEOUT_MS = 5000;
/** Node's network errors, and the SQLSTATE classes of a broken connection, of no resources and of a restart. */
const OUTAGE_CODE = /^(E[A-Z]+|EAI_AGAIN|(08|53|57)\w{3})$/;
/** pg's own errors have no code. */
const OUTAGE_MESSAGE = /^(Connection terminated|Query read timeout|timeout e)/;
/** The app may have changed pg's global parsers. */
const AS_TEXT = { getTypeParser: () => String } as unknown as pg.CustomTypesConfig;

/** Whether waiting may cure the error, unlike a refusal such as a wrong password. */
export function isOutage(error: unknown): boolean {
  const { code, message } = error as NodeJS.ErrnoException;
  return code === undefined ? OUTAGE_MESSAGE.test(message) : OUTAGE_CODE.test(code);
}

/**
 * The module's one connection. It is never one of the app's, which the requests that wait for it may all be holding.
 * Every statement is a transaction of its own and leaves nothing in the session, as PgBouncer needs.
 */
export class Connection {
  /** `true` from a statement that is overdue until one ends in time. */
  readonly silent = new BehaviorSubject(false);
  /** The parsers that the app's own queries use. */
  readonly types: pg.CustomTypesConfig;
  private readonly pool: pg.Pool;
  private client: pg.PoolClient | undefined;

  constructor(given: NonNullable<CacheGuardPostgresOptions['connection']>) {
    const appPool = typeof given === 'object' && 'query' in given ? given : undefined;
    const config =
      typeof given === 'string' ? { connectionString: given } : (appPool?.options ?? (given as pg.PoolConfig));
    this.types = config.types ?? pg.types;
    // A pool hides its password from copying.
    const own = { password: config.password, max: 1, connectionTimeoutMillis: TIMEOUT_MS, query_timeout: TIMEOUT_MS };
    this.pool = new pg.Pool({ fallback_application_name: 'nestjs-cache-guard', ...config, ...own });
    // A broken connection fails the statement that meets it. Unheard, its event would end the process.
    this.pool.on('error', () => undefined).on('connect', (client) => (this.client = client));
    // Apps set the role and the search path there.
    for (const listener of appPool?.listeners('connect') ?? []) this.pool.on('connect', listener as () => void);
  }

  /** The rows of a SELECT. */
  async rows<Row>(select: string, values: unknown[] = []): Promise<Row[]> {
    const { rows } = await this.send({ text: `SELECT json_agg(result) AS json FROM (${select}) AS result`, values });
    return (JSON.parse(rows[0].json) as Row[] | null) ?? [];
  }

  /** Resolves to the number of rows that the statement gave or changed. */
  async count(text: string, values: unknown[] = []): Promise<number> {
    return (await this.send({ text, values })).rowCount ?? 0;
  }

  /** Runs statements that may take long, as one transaction. */
  async run(text: string, timeoutMs: number): Promise<void> {
    await this.send({ text, query_timeout: timeoutMs });
  }

  /** Breaks off the statement under way. */
  async close(): Promise<void> {
    // A pool that ends just after it was given a statement leaves that waiting until its timeout.
    await nextTurn();
    const ended = this.pool.end();
    void (this.client as pg.Client | undefined)?.end();
    await ended;
  }

  private async send(query: pg.QueryConfig & { query_timeout?: number }): Promise<pg.QueryResult> {
    let isOverdue = false;
    const timer = setTimeout(() => this.silent.next((isOverdue = true)), SILENCE_MS);
    try {
      return await this.pool.query({ ...query, types: AS_TEXT });
    } finally {
      clearTimeout(timer);
      if (!isOverdue) this.silent.next(false);
    }
  }
}
