import type { EventEmitter } from 'node:events';
import { DatabaseConnection, type StatementEnd, type Statement } from '../../core/transactions/database-connection.js';
import { isScript } from '../../core/transactions/statements.js';
import { intercept } from '../../support/intercept.js';
import { ownValue, type Class } from '../../support/objects.js';
import { holds } from '../discovery.js';
import type { Answer, DatabaseHooks } from '../hooks.js';
import { after, bindCheckout, bound, definerOf, type Driver } from './driver.js';

interface Client extends EventEmitter {
  /** Emits the server's messages. `pg-native` has none. */
  readonly connection?: EventEmitter;
}

interface OneResult {
  readonly command?: string;
  readonly fields?: readonly { name: string; tableID: number }[];
  readonly rows?: readonly unknown[];
}

type Result = OneResult | readonly OneResult[];
type Failure = { readonly severity?: string } | null | undefined;
type Reply = (error: Failure, result: Result) => void;

/** A statement with its parameters, and the function that sends another past the adapter. */
interface Sent extends Statement {
  readonly values: readonly unknown[] | undefined;
  readonly query: (args: unknown[]) => Promise<OneResult>;
}

/** Parsers that leave every value as text, since the app may have changed pg's own. */
export const AS_TEXT = { getTypeParser: () => String };

/** node-postgres. */
export const pg: Driver = {
  name: 'pg',
  watch({ Client, Pool }, hooks) {
    const clients = new WeakMap<Client, PgClientHooks>();
    bindCheckout(definerOf(Pool, 'connect'), 'connect', hooks);
    bindCheckout(definerOf(Client, 'connect'), 'connect', hooks);
    hooks.intercept(definerOf(Client, 'query'), 'query', (query, args, self: Client) => {
      const [config] = args;
      if (config === undefined || config === null) return query();
      let client = clients.get(self);
      if (!client) clients.set(self, (client = new PgClientHooks(self, hooks)));
      const text: unknown = config.text ?? config.cursor?.text ?? config;
      const values = Array.isArray(args[1]) ? args[1] : config.values;
      const statement = client.send(typeof text === 'string' ? text : '', values, query);

      const at = typeof args[1] === 'function' ? 1 : 2;
      if (typeof args[at] === 'function') {
        const given = [...args];
        given[at] = client.replying(statement, args[at]);
        return query(given);
      }
      if (typeof config.submit === 'function') {
        hooks.untracked('it reads through a cursor or a stream');
        client.answerWhenDone(statement, config);
        return query();
      }
      if (typeof config.callback === 'function') {
        const callback = { value: client.replying(statement, config.callback), enumerable: true, writable: true };
        const properties = { ...Object.getOwnPropertyDescriptors(config), callback };
        return query([Object.create(Object.getPrototypeOf(config), properties), args[1]]);
      }
      return client.settling(statement, query());
    });
  },
  watchingOf(pool, hooks) {
    if (!holds(pool, 'Client', 'options', '_clients')) return undefined;
    return () => pg.watch({ Client: ownValue(pool, 'Client') as Class<object>, Pool: pool.constructor }, hooks);
  },
};

/** Turns one client's results into answers. */
class PgClientHooks {
  private readonly connection: DatabaseConnection;
  /** As the server last reported it. An error comes before its report, and leaves it unknown until then. */
  private inTransaction: boolean | undefined;

  constructor(
    private readonly client: Client,
    private readonly hooks: DatabaseHooks,
  ) {
    this.connection = new DatabaseConnection(hooks.transactions);
    const onReady = ({ status }: { status?: string }): void => {
      this.inTransaction = status === undefined ? undefined : status !== 'I';
    };
    const onError = (): void => onReady({});
    const onEnd = hooks.onClose(() => {
      client.off('end', onEnd).connection?.off('readyForQuery', onReady).off('errorMessage', onError);
      this.connection.close();
    });
    client
      .on('end', onEnd)
      .connection?.prependListener('readyForQuery', onReady)
      .prependListener('errorMessage', onError);
  }

  send(text: string, values: Sent['values'], query: Sent['query']): Sent {
    const { control, number, session } = this.connection.send(text);
    // Only a tracked load needs its values. The app may reuse its list before the answer has come.
    const copies = this.hooks.tracking.reader() && values?.map((value) => (Array.isArray(value) ? [...value] : value));
    return { text, control, number, session, values: copies, query };
  }

  replying(statement: Sent, reply: Reply): Reply {
    const answer = this.answer.bind(this, statement);
    return bound(function (this: unknown, ...results: Parameters<Reply>): void {
      after(answer(...results), () => reply.apply(this, results));
    });
  }

  settling(statement: Sent, pending: Promise<Result>): Promise<Result> {
    return pending.then(
      (result) => this.answer(statement, undefined, result)?.then(() => result) ?? result,
      async (error: Failure) => {
        await this.answer(statement, error ?? {}, []);
        throw error;
      },
    );
  }

  /** For a cursor, a stream or a `Query`. The reports that come before it is submitted are those of other statements. */
  answerWhenDone(statement: Sent, submittable: object): void {
    const wait = bound(() => this.answerWhenReady(statement));
    const undo = intercept(submittable, 'submit', (submit) => {
      undo();
      wait();
      return submit();
    });
  }

  /** Answers with the server's next report. */
  private answerWhenReady(statement: Sent): void {
    const answer = (): unknown => {
      const held = this.connection.answer({ ...statement, control: undefined }, 'done', this.inTransaction);
      return this.tell(statement, undefined, held);
    };
    this.client.connection?.once('readyForQuery', bound(answer));
  }

  private answer(statement: Sent, error: Failure, result: Result): Promise<void> | undefined {
    return this.tell(statement, error ? undefined : result, this.report(statement, error, result));
  }

  private tell(
    { text, values, query }: Sent,
    given: Result | undefined,
    held: Promise<void> | undefined,
  ): Promise<void> | undefined {
    const { hooks, connection, client } = this;
    if (!hooks.listener) return held;
    const { fields, rows } = (given ?? {}) as OneResult;
    const ask = async (select: string): Promise<unknown[]> =>
      (await query([{ text: select, rowMode: 'array', types: AS_TEXT }])).rows![0] as unknown[];
    const result = (): ReturnType<Answer['result']> => fields && rows && { fields, rows };
    return hooks.listener({ connection, client, text, values, result, ask: given && ask, route: client }, held);
  }

  private report(statement: Sent, error: Failure, result: Result): Promise<void> | undefined {
    if (!error) return this.connection.answer(statement, outcomeOf(result), this.inTransaction);
    if (!error.severity) {
      // The server still runs a statement that its sender has given up on.
      if (statement.control) this.answerWhenReady(statement);
      return this.connection.answer(statement, 'unanswered', undefined, error);
    }
    if (this.inTransaction === undefined && isScript(statement.text)) this.answerWhenReady(statement);
    return this.connection.answer(statement, 'refused', this.inTransaction, error);
  }
}

function outcomeOf(result: Result): StatementEnd {
  const isRollback = ({ command }: OneResult): boolean => command === 'ROLLBACK';
  return (Array.isArray(result) ? result.some(isRollback) : isRollback(result as object)) ? 'rolled-back' : 'done';
}
