import type { DatabaseConnection } from '../core/transactions/database-connection.js';

/** A statement that PostgreSQL has answered or refused. */
export interface Answer {
  readonly connection: DatabaseConnection;
  /** The driver's own object for the connection, if it shows one. */
  readonly client?: object;
  /** Empty if the driver does not show it. */
  readonly text: string;
  readonly values: readonly unknown[] | undefined;
  /** The columns and all the rows of its result. Without them, nothing is known of what it found. */
  result(): { fields: readonly { name: string; tableID: number }[]; rows: readonly unknown[] } | undefined;
  /** Sends a `SELECT` to the same database, and gives its one row. Absent after an error, and for a stream of `pg`. */
  readonly ask: ((select: string) => Promise<unknown[]>) | undefined;
  /** The connection or the pool that `ask` goes through. */
  readonly route: object;
}

/**
 * Is told of each answer, in the async context of its sender. Where it returns a promise, the sender is not given the
 * result until then. That includes `held`, which is what the connection waits for. It neither throws nor rejects.
 */
export type AnswerListener = (answer: Answer, held: Promise<void> | undefined) => Promise<void> | undefined;
