import type { Cache } from '../core/cache.js';
import { CacheGuardError, messageOf } from '../support/errors.js';
import { findBatchers } from './batchers.js';
import { Drivers } from './drivers/drivers.js';
import { drizzle } from './drizzle.js';
import { knex } from './knex.js';
import type { DatabaseLibrary } from './library.js';
import { fieldsOf, isObject, unlessRefused } from './marks.js';
import { mikroOrm } from './mikro-orm.js';
import { mongoose } from './mongoose.js';
import { prisma, prisma8 } from './prisma.js';
import { sequelize, sequelize7 } from './sequelize.js';
import type { AnswerListener } from './statement-listener.js';
import { TrackedClients } from './tracked-clients.js';
import { typeOrm } from './typeorm.js';
import { Watcher } from './watcher.js';

const LIBRARIES: readonly DatabaseLibrary[] = [
  typeOrm,
  prisma,
  prisma8,
  mikroOrm,
  drizzle,
  sequelize,
  sequelize7,
  knex,
  mongoose,
];

/** The database clients of one app. */
export class Databases {
  /** Each client that was found, with its library. */
  readonly clients = new Map<object, DatabaseLibrary>();
  /** Used where `track` is on. */
  readonly tracked: TrackedClients;
  private readonly watcher: Watcher;
  private readonly drivers: Drivers;
  /** The names of the libraries whose transactions are noticed. */
  private readonly watched = new Set<string>();
  private isWatching: boolean;
  private hasPool = false;
  private ownPool: object | undefined;

  constructor(private readonly cache: Cache) {
    this.watcher = new Watcher(cache.transactions, cache.tracking, cache.log);
    this.drivers = new Drivers(this.watcher);
    this.tracked = new TrackedClients(this.watcher, this.drivers);
    this.isWatching = cache.enabled;
  }

  private get isTracking(): boolean {
    return this.isWatching && this.cache.tracking.isOn;
  }

  /** Hooks into the drivers. */
  async start(): Promise<void> {
    if (!this.isWatching) return;
    await this.drivers.start();
    if (this.ownPool) this.drivers.adopt(this.ownPool, true);
    await findBatchers(this.watcher);
  }

  /** Finds the clients among these providers and in their fields, and adopts them. It may be repeated. */
  discover(providers: readonly unknown[]): void {
    const others = providers.filter(isObject).filter((provider) => !this.add(provider));
    for (const field of new Set(others.flatMap(fieldsOf))) this.add(field);
    for (const [client, library] of this.clients) this.adopt(client, library);
    if (this.isTracking) for (const [client, library] of this.clients) this.tracked.check(client, library);
  }

  /** Tells `listener` of every answer from PostgreSQL. `pool` is one of `pg`, whose copy may be a bundled one. */
  listen(listener: AnswerListener, pool: object): void {
    this.watcher.listen(listener);
    this.ownPool = pool;
  }

  /** Adopts a client that the app has named. */
  watch(candidate: object): void {
    if (!isObject(candidate) || !this.add(candidate)) {
      const known = [...new Set(LIBRARIES.map(({ name }) => name))].join(', ');
      const message = `watchTransactions takes a client of one of these: ${known}, or a pool of pg, postgres or mysql2. For any other, use transaction().`;
      throw new CacheGuardError('INVALID_USAGE', message);
    }
    this.discover([]);
    if (!this.drivers.isBundled) this.drivers.stopListeningForUnseen();
  }

  /** Makes a decorated method run inside the open transaction that its arguments hold, if they hold one. */
  following(call: (args: unknown[]) => unknown): (args: unknown[]) => unknown {
    const { awaited } = this.cache.transactions;
    return (args) => {
      const session = awaited.size > 0 ? this.watcher.sessionAmong(args) : undefined;
      return session ? session.enter(() => call(args)) : call(args);
    };
  }

  /** Logs what is watched, once every provider has been searched. It throws for a client that `track` cannot see. */
  report(): void {
    if (this.isTracking) this.tracked.checkModules([...this.clients.values()]);
    const { watched, drivers } = this;
    if (watched.size > 0) this.cache.log.info(`Watching the transactions of ${[...watched].join(', ')}.`);
    if (this.isWatching && (drivers.isBundled || (watched.size === 0 && !this.hasPool))) drivers.listenForUnseen();
  }

  /** Leaves the clients as they were found. */
  close(): void {
    this.isWatching = false;
    this.watcher.close();
  }

  /** Notes the client that an object is or stands for. Returns false if it is of no known library or driver. */
  private add(candidate: object): boolean {
    for (const library of LIBRARIES) {
      const client = unlessRefused(() => library.clientOf(candidate));
      if (client === undefined) continue;
      this.clients.set(client, library);
      if (this.isWatching && library.hasReplicas?.(client, candidate)) this.watcher.expectReplicas(library.name);
      return true;
    }
    return this.addPool(candidate);
  }

  private addPool(candidate: object): boolean {
    const isPool = this.drivers.adopt(candidate, this.isWatching);
    this.hasPool ||= isPool;
    return isPool;
  }

  private adopt(client: object, library: DatabaseLibrary): void {
    const { name } = library;
    // In a bundle, the pool that TypeORM or Drizzle holds is the only way to their driver.
    if (this.drivers.isBundled)
      for (const field of fieldsOf(client)) for (const part of [field, ...fieldsOf(field)]) this.addPool(part);
    try {
      const { classes } = this.cache.codec;
      for (const mapped of library.classesOf(client)) classes.expect(mapped);
      for (const entity of library.plainEntitiesOf?.(client) ?? []) classes.plainEntities.add(entity);
    } catch (error) {
      // An instance of an unknown class is a miss, so this costs only hits.
      const fault = `The classes of ${name} could not be listed`;
      this.cache.log.warnOnce(fault, `${fault} (${messageOf(error)}). List them in the "types" option.`);
    }
    if (this.isWatching && this.watcher.attempt(name, () => library.watch(client, this.watcher)))
      this.watched.add(name);
  }
}
