/** A call that is expected to reject. */
export type Attempt = () => Promise<unknown>;

/** One library, connected to a source that has item 1 and no other. */
export interface Client {
  /** Reads an item by an id as it came in a URL. */
  find(id: string): Promise<unknown>;
  /** The library's ways to throw for an item that does not exist. The first is also used through the cache. */
  missing?: Record<string, (id: number) => Promise<unknown>>;
  /** Callers' mistakes, other than an id that is no number. */
  mistakes: Record<string, Attempt>;
  /** Faults that are not the caller's. */
  failures?: Record<string, Attempt>;
  close(): Promise<unknown>;
}

/** A client of an SQL database. */
export interface SqlClient extends Client {
  query(sql: string): Promise<unknown>;
}
