import type { EventEmitter } from 'node:events';
import type { DatabaseConnection, Outcome, Statement } from '../../../core/transactions/database-connection.js';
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
    watcher.intercept(definerOf(Client, 'connect'), 'connect', (connect, [callback]) =>
      typeof callback === 'function' ? connect([bound(callback)]) : connect(),
    );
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
        client.answerWhenReady(statement);
        return query();
      }
      if (typeof config.callback === 'function') {
        return query([{ ...config, callback: client.replying(statement, config.callback) }, args[1]]);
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
  /** As the server last reported it. */
  private inTransaction: boolean | undefined;

  constructor(
    private readonly client: Client,
    watcher: Watcher,
  ) {
    this.connection = watcher.connection();
    const onReady = ({ status }: { status?: string }): void => {
      this.inTransaction = status === undefined ? undefined : status !== 'I';
    };
    const onEnd = watcher.onClose(() => {
      client.off('end', onEnd).connection?.off('readyForQuery', onReady);
      this.connection.close();
    });
    client.on('end', onEnd).connection?.prependListener('readyForQuery', onReady);
  }

  replying(statement: Statement, reply: Reply): Reply {
    return bound<Reply>((error, result) => after(this.answer(statement, error, result), () => reply(error, result)));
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

  /** For a cursor or a stream, and for a statement that its sender has given up on: the server still reports its end. */
  answerWhenReady(statement: Statement): void {
    const answer = (): unknown =>
      this.connection.answer({ ...statement, control: undefined }, 'done', this.inTransaction);
    this.client.connection?.once('readyForQuery', bound(answer));
  }

  private answer(statement: Statement, error: Failure, result: Result): Promise<void> | undefined {
    if (!error) return this.connection.answer(statement, outcomeOf(result), this.inTransaction);
    if (!error.severity && statement.control) this.answerWhenReady(statement);
    // An error comes before the report on the transaction.
    return this.connection.answer(statement, error.severity ? 'refused' : 'unanswered', undefined);
  }
}

function outcomeOf(result: Result): Outcome {
  const isRollback = ({ command }: { readonly command?: string }): boolean => command === 'ROLLBACK';
  return (Array.isArray(result) ? result.some(isRollback) : isRollback(result as object)) ? 'rolled-back' : 'done';
}
