/** So small that most loads wait for a connection, and get it from another. */
export const POOL_SIZE = 2;

/** An author with their books, in the library's own form. */
export type Author = { name: string; books: Iterable<{ title: string }> } | null | undefined;

/** A library on the tables `authors` and `books`. */
export interface Stack {
  /** What a provider holds. */
  client?: object;
  /** Its ways to load an author by id. Those named `a page…` take the id as a position in the list of all. */
  reads: Record<string, (id: number) => Promise<Author>>;
  rename(id: number, name: string, transaction?: any): PromiseLike<unknown>;
  transaction(work: (transaction: any) => PromiseLike<unknown>): PromiseLike<unknown>;
  close(): Promise<unknown>;
}

/** The author in the rows of an outer join. */
export function fromJoin(rows: readonly any[]): Author {
  return rows[0] && { name: rows[0].name, books: rows.filter(({ title }) => title !== null) };
}
