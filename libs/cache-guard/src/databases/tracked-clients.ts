import { CacheGuardError } from '../support/errors.js';
import { intercept } from '../support/intercept.js';
import type { Drivers } from './drivers/drivers.js';
import { pg } from './drivers/pg.js';
import type { DatabaseLibrary } from './library.js';
import { isObject } from './marks.js';
import { loadedFiles } from './modules.js';
import { prisma } from './prisma.js';
import type { Watcher } from './watcher.js';

const PG_NATIVE = /[\\/]pg[\\/]lib[\\/]native[\\/]client\.js$/;
const PRISMA_ENGINE = /prisma.*[\\/]runtime[\\/](library|binary)\.js$/;

/** A load whose SQL is not seen would be stored as if it had read nothing. This rules that out for an app's clients. */
export class TrackedClients {
  private readonly elsewhere = new WeakSet<object>();

  constructor(
    private readonly watcher: Watcher,
    private readonly drivers: Drivers,
  ) {}

  /** Throws in a bundle, where drivers and batchers have no files to be found by. */
  checkBuild(): void {
    if (this.drivers.isBundled) throw unseen('a bundled app', 'Leave node_modules out of the bundle');
  }

  /** Throws if the client hides its SQL from tracking. If it queries another database, its loads are left untracked. */
  check(client: object, library: DatabaseLibrary): void {
    const cure = library.hidesPostgres?.(client, (driver) => this.isSeen(driver));
    if (cure !== undefined) throw unseen(`this app's ${library.name} client`, cure);
    const query = library.otherSqlOf?.(client);
    if (!query || this.elsewhere.has(client)) return;
    this.elsewhere.add(client);
    const { watcher } = this;
    const leaveUntracked = (proceed: () => unknown): unknown => {
      watcher.untracked(`it queries another database through ${library.name}`);
      return proceed();
    };
    watcher.attempt(library.name, () => watcher.onClose(intercept(...query, leaveUntracked)));
  }

  /** The same for the clients that no provider holds, as far as the loaded modules tell of them. */
  checkModules(found: readonly DatabaseLibrary[]): void {
    const files = loadedFiles();
    if (files.some((file) => PG_NATIVE.test(file))) throw unseen('pg-native', 'Uninstall it');
    if (!found.includes(prisma) && files.some((file) => PRISMA_ENGINE.test(file))) {
      throw unseen("Prisma's own engine", 'Use @prisma/adapter-pg with engineType = "client", in a provider');
    }
  }

  /** Hooks into a pool's driver, or into the exports of `pg`, unless it is of another kind. */
  private isSeen(driver: unknown): boolean {
    if (!isObject(driver)) return false;
    const { Client, Pool } = driver as Record<string, { prototype: object } | undefined>;
    // The client of pg-native lacks this method.
    if (Client && !('getStartupConf' in Client.prototype)) return false;
    if (Client && Pool) return this.watcher.attempt(pg.name, () => pg.watch(driver as never, this.watcher));
    return this.drivers.adopt(driver, true);
  }
}

function unseen(what: string, cure: string): CacheGuardError {
  const message = `CacheGuardPostgresModule: "track" cannot see the SQL of ${what}. ${cure}, or remove "track".`;
  return new CacheGuardError('INVALID_USAGE', message);
}
