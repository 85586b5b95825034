/** Runs SQL, and gives its rows. */
export type Query = (sql: string) => Promise<any[]>;

/** An open transaction. */
export interface Handle {
  query: Query;
  /** Absent where the library has no savepoints. */
  savepoint?(work: (inner: Handle) => Promise<unknown>): Promise<unknown>;
}

/** One way to run work in a transaction, which commits unless the work throws. */
export type Style = <T>(work: (handle: Handle) => Promise<T>) => Promise<T>;

/** A transaction that the caller must end. */
export interface Begun extends Handle {
  /** The library's own object, as an app passes it to a method. */
  native?: object;
  commit(): Promise<unknown>;
  rollback(): Promise<unknown>;
}

/** A database library's client, on a pool of {@link POOL_SIZE} connections. */
export interface Stack {
  /** What the app provides. */
  client: object;
  query: Query;
  styles: Record<string, Style>;
  /** Begins a transaction with no callback, and runs `work` in the function that has awaited that. */
  begin?<T>(work: (begun: Begun) => T | Promise<T>): Promise<T>;
  close(): Promise<unknown>;
}

export const POOL_SIZE = 10;

export const RESET = `
  DROP TABLE IF EXISTS prices;
  CREATE TABLE prices (id int PRIMARY KEY, amount int, UNIQUE (amount) DEFERRABLE INITIALLY DEFERRED);
  INSERT INTO prices VALUES (1, 10), (2, 99)`;

/** The style of a transaction with no callback, as its library's manual writes it. */
export function byHand(begin: NonNullable<Stack['begin']>): Style {
  return (work) =>
    begin(async (begun) => {
      let result;
      try {
        result = await work(begun);
      } catch (error) {
        await begun.rollback();
        throw error;
      }
      await begun.commit();
      return result;
    });
}
