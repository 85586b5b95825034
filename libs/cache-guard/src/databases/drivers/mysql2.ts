import { errorMonitor, type EventEmitter } from 'node:events';
import { DatabaseConnection, type Statement } from '../../core/transactions/database-connection.js';
import { ownValue } from '../../support/objects.js';
import { holds } from '../discovery.js';
import type { DatabaseHooks } from '../hooks.js';
import { after, bindCheckout, bound, definerOf, type Driver } from './driver.js';

/** The flags of `serverStatus`. */
const IN_TRANSACTION = 1;
const AUTOCOMMIT = 2;
/** This error has rolled the whole transaction back. */
const DEADLOCK = 1213;
/** Members of the commands that change the user or reset the connection. A minifier would change their classes' names. */
const RESETS = ['currentConfig', 'resetConnectionResponse'];
const HEADER_FIELDS = ['fieldCount', 'affectedRows', 'insertId', 'serverStatus'];

interface Client {
  readonly stream: EventEmitter;
}

type Failure = { readonly errno?: number; readonly sqlState?: string } | null | undefined;
type Reply = (error: Failure, ...results: unknown[]) => void;

interface Command extends EventEmitter {
  readonly sql?: string;
  readonly statement?: { readonly query?: string };
  onResult?: Reply;
}

/** mysql2, with callbacks and with promises. `query`, `execute` and prepared statements all go through `addCommand`. */
export const mysql2: Driver = {
  name: 'mysql2',
  watch({ Connection, Pool }, hooks) {
    const clients = new WeakMap<Client, MysqlClientHooks>();
    bindCheckout(definerOf(Pool, 'getConnection'), 'getConnection', hooks);
    hooks.intercept(definerOf(Connection, 'addCommand'), 'addCommand', (add, args, self: Client) => {
      const command: Command = args[0];
      const text =
        command.sql ??
        command.statement?.query ??
        (RESETS.some((member) => member in command) ? 'ROLLBACK' : undefined);
      if (text === undefined) {
        // Such as that of `prepare`, whose callback sends the statement.
        if (command.onResult) command.onResult = bound(command.onResult);
        return add();
      }
      hooks.attempt('mysql2', () => {
        let client = clients.get(self);
        if (!client) clients.set(self, (client = new MysqlClientHooks(self, hooks)));
        client.send(command, text);
      });
      return add();
    });
  },
  watchingOf(candidate, hooks) {
    // A pool with promises holds the one with callbacks.
    const pool = [candidate, ownValue(candidate, 'pool')].find((each) => holds(each, 'config', '_freeConnections'));
    if (!pool || !('execute' in (pool as object))) return undefined;
    // Only a connection shows its class.
    const watch = ({ constructor }: object): boolean =>
      hooks.attempt('mysql2', () => mysql2.watch({ Connection: constructor, Pool: pool.constructor }, hooks));
    return () => {
      (pool as EventEmitter).once('acquire', watch);
      hooks.onClose(() => (pool as EventEmitter).off('acquire', watch));
    };
  },
};

/** Turns one connection's results into answers. */
class MysqlClientHooks {
  private readonly connection: DatabaseConnection;
  /** With `autocommit` off, every statement is in a transaction. */
  private autocommits = true;

  constructor(
    { stream }: Client,
    private readonly hooks: DatabaseHooks,
  ) {
    this.connection = new DatabaseConnection(hooks.transactions);
    const onClose = hooks.onClose(() => {
      stream.off('close', onClose);
      this.connection.close();
    });
    stream.on('close', onClose);
  }

  send(command: Command, text: string): void {
    if (!('onResult' in command)) throw new TypeError('its commands have no "onResult"');
    const statement = this.connection.send(text);
    this.hooks.untracked('it queries MySQL');
    const reply = command.onResult;
    if (!reply) return this.listen(command, statement);
    command.onResult = bound<Reply>((error, ...results) =>
      after(this.answer(statement, error, results[0]), () => reply.call(command, error, ...results)),
    );
  }

  /** A command without a callback emits its results, and nothing can hold them. */
  private listen(command: Command, statement: Statement): void {
    let failure: Failure;
    let last: unknown;
    command.on(errorMonitor, (error: Failure) => (failure = error));
    command.on('result', (result: unknown) => (last = result));
    const onEnd = bound(() => this.answer(statement, failure, last));
    command.once('end', onEnd);
  }

  private answer(statement: Statement, error: Failure, result: unknown): Promise<void> | undefined {
    const { connection } = this;
    if (error) {
      const outcome = error.sqlState ? 'refused' : 'unanswered';
      return connection.answer(statement, outcome, error.errno === DEADLOCK ? false : undefined, error);
    }
    const status = statusOf(result);
    if (status === undefined) return connection.answer(statement, 'done', this.autocommits ? undefined : true);
    this.autocommits = (status & AUTOCOMMIT) !== 0;
    return connection.answer(statement, 'done', (status & IN_TRANSACTION) !== 0);
  }
}

/** Only the result of a statement without rows has a status. That of a script is the last of its results that has one. */
function statusOf(result: unknown): number | undefined {
  if (!Array.isArray(result)) {
    const isHeader = typeof result === 'object' && result !== null && HEADER_FIELDS.every((field) => field in result);
    return isHeader ? (result as { serverStatus: number }).serverStatus : undefined;
  }
  const isScript = Array.isArray(result[0]) || statusOf(result[0]) !== undefined;
  return isScript ? statusOf(result.filter((each) => !Array.isArray(each)).at(-1)) : undefined;
}
