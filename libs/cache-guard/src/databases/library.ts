import type { MappedClass } from '../values/classes/adapters.js';
import type { PlainEntity } from '../values/classes/classes.js';
import type { Watcher } from './watcher.js';

/** One row of the table of database libraries: all that the cache knows of one, without importing it. */
export interface DatabaseLibrary<Client extends object = object> {
  readonly name: string;
  /**
   * The client that an object is, or stands for; `undefined` if it is nothing of this library. It is asked about
   * every provider, so until it is sure it reads only with `ownValue`, which runs no getter.
   */
  clientOf(candidate: object): Client | undefined;
  /** The classes that the client's results are made of, as far as it knows them now. */
  classesOf(client: Client): MappedClass[];
  /** The entities that it maps to plain objects. */
  plainEntitiesOf?(client: Client): PlainEntity[];
  /** Whether it sends reads to replicas. `provided` is the object that stands for it. */
  hasReplicas?(client: Client, provided: object): boolean;
  /** If it reaches PostgreSQL past the drivers' adapters: what to change. `isSeen` takes a pool, or the exports of `pg`. */
  hidesPostgres?(client: Client, isSeen: (driver: unknown) => boolean): string | undefined;
  /** If it is the client of another SQL database: a method that each of its queries calls. */
  otherSqlOf?(client: Client): [target: object, method: string] | undefined;
  /** Has the client tell the watcher of its transactions. */
  watch(client: Client, watcher: Watcher): void;
}
