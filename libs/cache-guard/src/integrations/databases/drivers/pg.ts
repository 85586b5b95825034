import type { EventEmitter } from 'node:events';
import type { DatabaseConnection, Outcome, Statement } from '../../../core/transactions/database-connection.js';
import { isScript } from '../../../core/transactions/statements.js';
import { intercept } from '../../../support/intercept.js';
import { ownValue } from '../../../values/encode/properties.js';
import { holds } from '../marks.js';
import type { Watcher } from '../watcher.js';
import { after, bindCheckout, bound, definerOf, type Driver } from './driver.js';

interface Exports {
  readonly Client: { readonly prototype: object };
  readonly Pool: { readonly prototype: object };
}

interface Client extends EventEmitter {
  /** Emits the server's messages. `pg-native` has none. */
  readonly connection?: EventEmitter;
}

type Result = { readonly command?: string } | readonly { readonly command?: string }[];
type Failure = { readonly severity?: string } | null | undefined;
type Reply = (error: Failure, result: Result) => void;

/** node-postgres. */
export const pg: Driver = {
  name: 'pg',
  watch({ Client, Pool }: Exports, watcher) {
    const clients = new WeakMap<Client, WatchedClient>();
    bindCheckout(definerOf(Pool, 'connect'), 'connect', watcher);
    bindCheckout(definerOf(Client, 'connect'), 'connect', watcher);
    watcher.intercept(definerOf(Client, 'query'), 'query', (query, args, self: Client) => {
      const [config] = args;
      if (config === undefined || config === null) return query();
      let client = clients.get(self);
      if (!client) clients.set(self, (client = new WatchedClient(self, watcher)));
      const text: unknown = config.text ?? config.cursor?.text ?? config;
      const statement = client.connection.send(typeof text === 'string' ? text : '');

      const at = typeof args[1] === 'function' ? 1 : 2;
      if (typeof args[at] === 'function') {
        const given = [...args];
        given[at] = client.replying(statement, args[at]);
        return query(given);
      }
      if (typeof config.submit === 'function') {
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
  watchingOf(pool, watcher) {
    if (!holds(pool, 'Client', 'options', '_clients')) return undefined;
    return () => pg.watch({ Client: ownValue(pool, 'Client'), Pool: pool.constructor } as never, watcher);
  },
};

/** Turns one client's results into answers. */
class WatchedClient {
  readonly connection: DatabaseConnection;
  /** As the server last reported it. An error comes before its report, and leaves it unknown until then. */
  private inTransaction: boolean | undefined;

  constructor(
    private readonly client: Client,
    watcher: Watcher,
  ) {
    this.connection = watcher.connection();
    const onReady = ({ status }: { status?: string }): void => {
      this.inTransaction = status === undefined ? undefined : status !== 'I';
    };
    const onError = (): void => onReady({});
    const onEnd = watcher.onClose(() => {
      client.off('end', onEnd).connection?.off('readyForQuery', onReady).off('errorMessage', onError);
      this.connection.close();
    });
    client
      .on('end', onEnd)
      .connection?.prependListener('readyForQuery', onReady)
      .prependListener('errorMessage', onError);
  }

  replying(statement: Statement, reply: Reply): Reply {
    const answer = this.answer.bind(this, statement);
    return bound(function (this: unknown, ...results: Parameters<Reply>): void {
      after(answer(...results), () => reply.apply(this, results));
    });
  }

  settling(statement: Statement, pending: Promise<Result>): Promise<Result> {
    return pending.then(
      (result) => this.answer(statement, undefined, result)?.then(() => result) ?? result,
      async (error: Failure) => {
        await this.answer(statement, error ?? {}, []);
        throw error;
      },
    );
  }

  /** For a cursor, a stream or a `Query`. The reports that come before it is submitted are those of other statements. */
  answerWhenDone(statement: Statement, submittable: object): void {
    const wait = bound(() => this.answerWhenReady(statement));
    const undo = intercept(submittable, 'submit', (submit) => {
      undo();
      wait();
      return submit();
    });
  }

  /** Answers with the server's next report. */
  private answerWhenReady(statement: Statement): void {
    const answer = (): unknown =>
      this.connection.answer({ ...statement, control: undefined }, 'done', this.inTransaction);
    this.client.connection?.once('readyForQuery', bound(answer));
  }

  private answer(statement: Statement, error: Failure, result: Result): Promise<void> | undefined {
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

function outcomeOf(result: Result): Outcome {
  const isRollback = ({ command }: { readonly command?: string }): boolean => command === 'ROLLBACK';
  return (Array.isArray(result) ? result.some(isRollback) : isRollback(result as object)) ? 'rolled-back' : 'done';
}
