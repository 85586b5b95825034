import { DatabaseConnection, type StatementEnd } from '../../core/transactions/database-connection.js';
import { controlOf } from '../../core/transactions/statements.js';
import { holds } from '../discovery.js';
import type { Answer, DatabaseHooks } from '../hooks.js';
import { after, bound, definerOf, type Driver } from './driver.js';

/** The server process behind a connection. Version 3 keeps the object when it reconnects. */
interface Backend {
  readonly pid: number;
}

interface Closable {
  onclose?: ((...args: unknown[]) => unknown) | undefined;
}

interface Query {
  readonly executed: boolean;
  readonly strings: readonly string[];
  readonly cursorRows?: number;
  readonly forEachFn?: unknown;
  readonly streaming?: boolean;
  /** `true` for rows of bytes. */
  readonly isRaw?: boolean | string;
  /** Set once it has been written to a connection. */
  readonly state: Backend | null;
  resolve(result: Result): void;
  reject(error: { readonly severity?: string }): void;
  /** Version 3. */
  readonly string?: string;
  readonly parameters?: readonly unknown[];
  readonly options: { onexecute?: (connection: Closable) => unknown };
  /** Version 4. */
  readonly built?: { readonly text: string; readonly values: readonly unknown[] } | null;
  readonly connection?: { readonly id: number; readonly status: string; readonly backend: Backend };
  readonly handler: {
    readonly options?: Closable & { readonly transform?: Transforms };
  };
}

type Result = { readonly command?: string | null; readonly columns?: readonly Column[] | null } & readonly unknown[];

type Transforms = Record<'row' | 'value', { readonly from?: { readonly name: string } }>;

interface Column {
  readonly name: string;
  readonly table: number;
}

/** The queries that the adapter sends itself. */
const ownQueries = new WeakSet<object>();
/** The `Query` classes of which a known pool changes the values in its rows. Version 3 hides a query's options. */
const changingCopies = new WeakSet<object>();

/** postgres.js 3 and 4. Its pool shows a query's connection only afterwards, so each is reported when it is answered. */
export const postgresJs: Driver = {
  name: 'postgres',
  watch({ Query }, hooks) {
    const connections = new BackendConnections(hooks);
    hooks.intercept(definerOf(Query, 'handle'), 'handle', (handle, _args, query: Query) => {
      if (!query.executed && !ownQueries.has(query))
        hooks.attempt('postgres', () => watchQuery(query, connections, hooks));
      return handle();
    });
  },
  watchingOf(sql, hooks) {
    if (!holds(sql, 'unsafe', 'begin', 'PostgresError')) return undefined;
    // A query is not sent until it is awaited.
    const { unsafe, options } = sql as { unsafe(text: string): object; options?: { transform?: Transforms } };
    return () => {
      const Query = unsafe('').constructor;
      if (changesValues(options?.transform)) changingCopies.add(Query);
      postgresJs.watch({ Query }, hooks);
    };
  },
};

function watchQuery(query: Query, connections: BackendConnections, hooks: DatabaseHooks): void {
  const { resolve, reject, options } = query;
  if (!resolve || !reject || !('state' in query)) throw new TypeError('its queries have changed');
  // A cursor gives rows before it is answered, so its connection is not known in time.
  if (query.cursorRows && hooks.transactions.isAnyOpen) hooks.load?.markUncommitted(undefined);

  if (query.cursorRows || query.streaming) hooks.untracked('it reads through a cursor or a stream');

  // A query is reported only once it is answered.
  const endWait = controlOf(query.strings[0] ?? 'BEGIN') === 'begin' ? hooks.expectBegin() : undefined;
  let reserved: Closable | undefined;
  const { onexecute } = options;
  if (onexecute) options.onexecute = (connection) => onexecute((reserved = connection));

  const settle = bound(
    (
      outcome: StatementEnd,
      inTransaction: boolean | undefined,
      deliver: () => void,
      error?: unknown,
      result?: Result,
    ) => {
      endWait?.();
      const connection = connections.of(query);
      const text = query.built?.text ?? query.string ?? '';
      let held = connection?.answer(connection.send(text), outcome, inTransaction, error);
      if (connection && hooks.listener) held = hooks.listener(answerOf(query, connection, text, result), held);
      if (!connection && error) hooks.load?.heardFromDatabase(error);
      // `begin` of version 3 hears of a lost connection there, and sets its listener once it has this result.
      if (connection && reserved) setImmediate(onClose, reserved, () => connection.close());
      after(held, deliver);
    },
  );
  query.resolve = (result) => {
    const commands = commandsOf(result);
    const status = query.connection ? query.connection.status !== 'I' : statusAfter(commands);
    const outcome = commands.includes('ROLLBACK') ? 'rolled-back' : 'done';
    settle(outcome, status, () => resolve.call(query, result), undefined, result);
  };
  query.reject = (error) =>
    settle(error?.severity ? 'refused' : 'unanswered', undefined, () => reject.call(query, error), error);
}

function answerOf(query: Query, connection: DatabaseConnection, text: string, rows: Result | undefined): Answer {
  const { options } = query.handler;
  const result = (): ReturnType<Answer['result']> => {
    const isChanged = options ? changesValues(options.transform) : changingCopies.has(query.constructor);
    if (isChanged || query.forEachFn || query.isRaw === true || !rows?.columns) return undefined;
    return { fields: rows.columns.map(({ name, table }) => ({ name, tableID: table })), rows };
  };
  // The handler leads to the query's pool, or to its transaction.
  const ask = async (select: string): Promise<unknown[]> => {
    const own = Reflect.construct(query.constructor, [[select], [], query.handler]);
    ownQueries.add(own);
    return (await own.simple().raw())[0].map(String);
  };
  // In version 3, each transaction has a new handler that does not show its pool.
  const route = options ?? (connection.isInTransaction ? connection : query.handler);
  return { connection, text, values: query.built?.values ?? query.parameters, result, ask: rows && ask, route };
}

/** Its own transforms, such as `camel`, change only names. */
function changesValues({ row, value }: Partial<Transforms> = {}): boolean {
  return Boolean(row?.from || (value?.from && value.from.name !== 'jsonTransform'));
}

/** The connections that queries have run on. */
class BackendConnections {
  private readonly byBackend = new WeakMap<Backend, { pid: number; connection: DatabaseConnection }>();
  /** Those of each pool of version 4, by their ids. */
  private readonly byPool = new WeakMap<Closable, Map<unknown, DatabaseConnection>>();

  constructor(private readonly hooks: DatabaseHooks) {}

  /** `undefined` for a query that was never sent. */
  of(query: Query): DatabaseConnection | undefined {
    const backend = query.connection?.backend ?? query.state;
    if (!backend) return undefined;
    const known = this.byBackend.get(backend);
    if (known?.pid === backend.pid) return known.connection;
    known?.connection.close();
    const connection = new DatabaseConnection(this.hooks.transactions);
    this.byBackend.set(backend, { pid: backend.pid, connection });
    const pool = query.handler.options;
    if (pool && query.connection) this.inPool(pool).set(query.connection.id, connection);
    return connection;
  }

  private inPool(pool: Closable): Map<unknown, DatabaseConnection> {
    const known = this.byPool.get(pool);
    if (known) return known;
    const connections = new Map<unknown, DatabaseConnection>();
    this.byPool.set(pool, connections);
    onClose(pool, (id) => {
      connections.get(id)?.close();
      connections.delete(id);
    });
    return connections;
  }
}

function onClose(target: Closable, listener: (first: unknown) => void): void {
  const { onclose } = target;
  target.onclose = (...args) => {
    listener(args[0]);
    return onclose?.(...args);
  };
}

/** A script has a result for each statement. */
function commandsOf(result: Result | undefined): unknown[] {
  if (!Array.isArray(result) || 'command' in result) return [result?.command];
  return (result as Result[]).map((each) => each?.command);
}

/** Version 3 drops the server's report, so the commands of a script must tell. A `ROLLBACK` may be a savepoint's. */
function statusAfter(commands: readonly unknown[]): boolean | undefined {
  const last = commands.filter((command) => /^(BEGIN|START|COMMIT)/.test(String(command))).at(-1);
  return last === undefined ? undefined : last !== 'COMMIT';
}
