import type { Cache } from '../core/cache.js';
import { DEFAULT_LAG_MS } from '../core/tiers/replica-lag.js';
import { CacheGuardError, messageOf } from '../support/errors.js';
import { intercept } from '../support/intercept.js';
import { findBatchers } from './batchers.js';
import { fieldsOf, isObjectLike, unlessRefused, loadedFiles } from './discovery.js';
import type { Exports } from './drivers/driver.js';
import { Drivers } from './drivers/drivers.js';
import { pg } from './drivers/pg.js';
import { drizzle } from './drizzle.js';
import { DatabaseHooks, noting, type AnswerListener, type DatabaseLibrary } from './hooks.js';
import { knex } from './knex.js';
import { mikroOrm } from './mikro-orm.js';
import { mongoose } from './mongoose.js';
import { prisma, prisma8 } from './prisma.js';
import { sequelize, sequelize7 } from './sequelize.js';
import { typeOrm } from './typeorm.js';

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

const PG_NATIVE = /[\\/]pg[\\/]lib[\\/]native[\\/]client\.js$/;
const PRISMA_ENGINE = /prisma.*[\\/]runtime[\\/](library|binary)\.js$/;

/**
 * Finds the database clients of one app, and has them watched. Under `track` it refuses a client whose SQL it cannot
 * see, since its loads would be stored as if they had read nothing.
 */
export class Databases {
  /** Each client that was found, with its library. */
  readonly clients = new Map<object, DatabaseLibrary>();
  private readonly hooks: DatabaseHooks;
  private readonly drivers: Drivers;
  /** The names of the libraries whose transactions are noticed. */
  private readonly watched = new Set<string>();
  /** The clients of other SQL databases, whose queries leave a load untracked. */
  private readonly otherSql = new WeakSet<object>();
  private isWatching: boolean;
  private hasPool = false;
  private ownPool: object | undefined;

  constructor(private readonly cache: Cache) {
    this.hooks = new DatabaseHooks(cache.transactions, cache.tracking, cache.log);
    this.drivers = new Drivers(this.hooks);
    this.isWatching = cache.enabled;
  }

  private get isTracking(): boolean {
    return this.isWatching && this.cache.tracking.isOn;
  }

  /** Refuses `track` in a bundle, where drivers and batchers have no files to be found by. */
  refuseBundle(): void {
    if (this.drivers.isBundled) throw unseen('a bundled app', 'Leave node_modules out of the bundle');
  }

  /** Hooks into the drivers. */
  async start(): Promise<void> {
    if (!this.isWatching) return;
    await this.drivers.start();
    if (this.ownPool) this.drivers.adopt(this.ownPool, true);
    await findBatchers(this.hooks);
  }

  /** Finds the clients among these providers and in their fields, and adopts them. It may be repeated. */
  discover(providers: readonly unknown[]): void {
    const others = providers.filter(isObjectLike).filter((provider) => !this.add(provider));
    for (const field of new Set(others.flatMap(fieldsOf))) this.add(field);
    for (const [client, library] of this.clients) this.adopt(client, library);
    if (this.isTracking) for (const [client, library] of this.clients) this.checkTrackable(client, library);
  }

  /** Tells `listener` of every answer from PostgreSQL. `pool` is one of `pg`, whose copy may be a bundled one. */
  listen(listener: AnswerListener, pool: object): void {
    this.hooks.listen(listener);
    this.ownPool = pool;
  }

  /** Adopts a client that the app has named. */
  watch(candidate: object): void {
    if (!isObjectLike(candidate) || !this.add(candidate)) {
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
      const session = awaited.size > 0 ? this.hooks.sessionAmong(args) : undefined;
      return session ? session.enter(() => call(args)) : call(args);
    };
  }

  /** Logs what is watched, once every provider has been searched. It throws for a client that `track` cannot see. */
  report(): void {
    if (this.isTracking) this.checkLoadedModules();
    const { watched, drivers } = this;
    if (watched.size > 0) this.cache.log.info(`Watching the transactions of ${[...watched].join(', ')}.`);
    if (this.isWatching && (drivers.isBundled || (watched.size === 0 && !this.hasPool))) drivers.listenForUnseen();
  }

  /** Leaves the clients as they were found. */
  close(): void {
    this.isWatching = false;
    this.hooks.close();
  }

  /** Notes the client that an object is or stands for. Returns false if it is of no known library or driver. */
  private add(candidate: object): boolean {
    for (const library of LIBRARIES) {
      const client = unlessRefused(() => library.clientOf(candidate));
      if (client === undefined) continue;
      this.clients.set(client, library);
      if (this.isWatching && library.hasReplicas?.(client, candidate) && this.cache.transactions.lag.expectReplicas()) {
        const lag = `"replicaLag" is ${DEFAULT_LAG_MS} ms`;
        this.cache.log.info(`${library.name} has read replicas, so ${lag}. Set it if they can lag more.`);
      }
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
      for (const mapped of library.classesOf?.(client) ?? []) classes.expect(mapped);
      for (const entity of library.plainEntitiesOf?.(client) ?? []) classes.plainEntities.add(entity);
    } catch (error) {
      // An instance of an unknown class is a miss, so this costs only hits.
      const fault = `The classes of ${name} could not be listed`;
      this.cache.log.warnOnce(fault, `${fault} (${messageOf(error)}). List them in the "types" option.`);
    }
    if (this.isWatching && this.hooks.attempt(name, () => library.watch(client, this.hooks))) this.watched.add(name);
  }

  /** Throws if the client hides its SQL from tracking. If it queries another database, its loads are left untracked. */
  private checkTrackable(client: object, library: DatabaseLibrary): void {
    const { hooks } = this;
    const cure = library.hidesPostgres?.(client, (driver) => this.isSeen(driver));
    if (cure !== undefined) throw unseen(`this app's ${library.name} client`, cure);
    const query = library.otherSqlOf?.(client);
    if (!query || this.otherSql.has(client)) return;
    this.otherSql.add(client);
    const leaveUntracked = noting(() => hooks.untracked(`it queries another database through ${library.name}`));
    // The method may have a wrapper for transactions already, and `hooks.intercept` would add no second one.
    hooks.attempt(library.name, () => hooks.onClose(intercept(...query, leaveUntracked)));
  }

  /** The same for the clients that no provider holds, as far as the loaded modules tell of them. */
  private checkLoadedModules(): void {
    const files = loadedFiles();
    if (files.some((file) => PG_NATIVE.test(file))) throw unseen('pg-native', 'Uninstall it');
    if (![...this.clients.values()].includes(prisma) && files.some((file) => PRISMA_ENGINE.test(file))) {
      throw unseen("Prisma's own engine", 'Use @prisma/adapter-pg with engineType = "client", in a provider');
    }
  }

  /** Hooks into a pool's driver, or into the exports of `pg`. Returns false for any other driver. */
  private isSeen(driver: unknown): boolean {
    if (!isObjectLike(driver)) return false;
    const { Client, Pool } = driver as Exports;
    // The client of pg-native lacks this method.
    if (Client && !('getStartupConf' in Client.prototype)) return false;
    if (Client && Pool) return this.hooks.attempt(pg.name, () => pg.watch({ Client, Pool }, this.hooks));
    return this.drivers.adopt(driver, true);
  }
}

function unseen(what: string, cure: string): CacheGuardError {
  const message = `CacheGuardPostgresModule: "track" cannot see the SQL of ${what}. ${cure}, or remove "track".`;
  return new CacheGuardError('INVALID_USAGE', message);
}
