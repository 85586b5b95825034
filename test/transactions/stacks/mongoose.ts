import mongoose, { type ClientSession } from 'mongoose';
import pg from 'pg';
import { byHand, POOL_SIZE, type Begun, type Stack } from '../stack.js';

/** A connection whose real driver never connects. It needs no server for a transaction in which it sends nothing. */
export function unconnected(): mongoose.Connection {
  const client = new mongoose.mongo.MongoClient('mongodb://127.0.0.1:1');
  const connection = Object.assign(mongoose.createConnection(), { client });
  return Object.defineProperty(connection, 'readyState', { value: 1 });
}

/** No MongoDB server is at hand. Mongoose's sessions mark the transactions, and PostgreSQL holds the rows beside them. */
export async function connectMongoose(url: string): Promise<Stack> {
  const connection = unconnected();
  const pool = new pg.Pool({ connectionString: url, max: POOL_SIZE });
  async function beside(session: ClientSession): Promise<Begun> {
    const client = await pool.connect();
    await client.query('BEGIN');
    const end = (sql: string) => () => client.query(sql).finally(() => client.release());
    // The driver asks `inTransaction` for each operation.
    const query = async (sql: string) => (session.inTransaction() ? (await client.query(sql)).rows : []);
    return { query, commit: end('COMMIT'), rollback: end('ROLLBACK') };
  }
  const within = (session: ClientSession) => byHand(async (work) => work(await beside(session)));
  const begin: Stack['begin'] = async (work) => {
    const session = await connection.startSession();
    session.startTransaction();
    const { query, commit, rollback } = await beside(session);
    return work({
      query,
      native: session,
      commit: () =>
        commit()
          .then(() => session.commitTransaction())
          .finally(() => session.endSession()),
      rollback: () =>
        rollback()
          .then(() => session.abortTransaction())
          .finally(() => session.endSession()),
    });
  };
  return {
    client: connection,
    query: async (sql) => (await pool.query(sql)).rows,
    styles: {
      transaction: (work) => connection.transaction((session) => within(session)(work)),
      async withTransaction(work) {
        const session = connection.getClient().startSession();
        return session.withTransaction(() => within(session)(work)).finally(() => session.endSession());
      },
      startTransaction: byHand(begin),
    },
    begin,
    close: () => pool.end(),
  };
}
