/** A row of `products`, or an ORM's entity for one. */
export type Product = { id: number; name: string; price: number; weight: unknown; added: unknown };

/** What the shared checks need of an ORM or a driver. `Tx` is its handle on a transaction. */
export interface Library<Tx = any> {
  /** What the app provides, and the cache has to find. */
  client: object;
  /** The name under which the cache says that it watches the client. Without one, it sees only the driver. */
  watchedAs?: string;
  /** Its rows are in MariaDB, not in PostgreSQL. */
  onMariaDb?: boolean;
  /** The classes in its rows that the cache does not learn from the client. */
  types?: any[];
  find(id: number, tx?: Tx): Promise<Product | null | undefined>;
  setPrice(id: number, price: number, tx: Tx): Promise<unknown>;
  transaction(work: (tx: Tx) => Promise<void>): Promise<unknown>;
  /** Changes and saves an entity, if the library has entities. */
  save?(entity: any, changes: Partial<Product>): Promise<unknown>;
  /** Makes plain data of an entity, if the cache returns the library's entities uncached. */
  plain?(entity: any): Product;
  /** Runs a request or a job in the context that the library needs. */
  within?<T>(work: () => T, headers: Record<string, string | undefined>): T;
  close(): Promise<unknown>;
}

/** The servers that the app was given. */
export const { DATABASE_URL, MARIADB_URL, REDIS_URL } = process.env as Record<string, string> & {
  DATABASE_URL: string;
  MARIADB_URL: string;
  REDIS_URL: string;
};

/** Connects the adapter of that name in libraries/. */
export async function connect(name: string): Promise<Library> {
  return (await import(`./libraries/${name}.js`)).connect();
}
