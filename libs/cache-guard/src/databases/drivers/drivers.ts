import { existsSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { intercept } from '../../support/intercept.js';
import { unlessRefused } from '../marks.js';
import { importableFiles, loadedFiles, loadModule, requireModule } from '../modules.js';
import type { Watcher } from '../watcher.js';
import type { Driver } from './driver.js';
import { mysql2 } from './mysql2.js';
import { pg } from './pg.js';
import { postgresJs } from './postgres-js.js';
import { beginsTransaction } from './wire.js';

/** The folder and the name of a driver's package, in the path of one of its files. */
const PACKAGE = /^(.*[\\/]node_modules[\\/](pg|mysql2|postgres))[\\/](?!node_modules[\\/])/;
/** Enough to reach the driver through any tracer's wrappers of a socket. */
const FRAMES = 30;
/** Listing the loaded modules is slow, so sockets that no driver opened, such as a tunnel's, cause it only this often. */
const LOOK_EVERY_MS = 1000;

/** Finds every copy of a driver that the process uses, and hooks into it. An ORM may bring a copy of its own. */
export class Drivers {
  /** Whether this file is part of a bundle. The drivers then are too, and have no files to be found by. */
  readonly isBundled = !/drivers\.[jt]s$/.test(callingFiles()[0]!);
  /** Those of the copies that have hooks. */
  private readonly folders = new Set<string>();
  /** Those that were found as CommonJS. postgres.js 3 has an ES module beside that. */
  private readonly required = new Set<string>();
  private nextLookAt = 0;
  private stopListening: (() => void) | undefined;

  constructor(private readonly watcher: Watcher) {}

  async start(): Promise<void> {
    this.findLoaded();
    // An ORM may load its driver at any time, but no statement is sent before a socket has connected.
    this.watcher.intercept(Socket.prototype, 'connect', (connect) => {
      if (performance.now() >= this.nextLookAt || this.isCalledByNewCopy()) this.findLoaded();
      return connect();
    });
    await this.importPostgresJs();
  }

  /** Watches the copy that a pool belongs to. Returns false if the object is no driver's pool. */
  adopt(candidate: object, isWatching: boolean): boolean {
    return [pg, postgresJs, mysql2].some((driver) => {
      const watch = unlessRefused(() => driver.watchingOf(candidate, this.watcher));
      if (watch && isWatching) this.watcher.attempt(driver.name, watch);
      return watch !== undefined;
    });
  }

  /**
   * Stops the caching if a driver that has no hooks, such as a bundled one, begins a transaction. Only the socket shows
   * that. A `BEGIN` does not say whose it is, so it passes while a known library may have sent it.
   */
  listenForUnseen(): void {
    const followed = new WeakSet<Socket>();
    const undo = intercept(Socket.prototype, 'write', (write, [chunk], socket: Socket) => {
      if (!beginsTransaction(chunk) || followed.has(socket) || this.watcher.mayBegin) return write();
      if (this.isCalledByDriver()) {
        followed.add(socket);
      } else {
        this.stopListeningForUnseen();
        const cure = 'Pass its pool to watchTransactions, or wrap its transactions in transaction().';
        this.watcher.loseSight('a database driver', 'it is bundled, or is not pg, postgres or mysql2', cure);
      }
      return write();
    });
    this.stopListening = this.watcher.onClose(undo);
  }

  stopListeningForUnseen(): void {
    this.stopListening?.();
  }

  /** Whether one of the copies that have hooks is on the stack. postgres.js does not show its sockets. */
  private isCalledByDriver(): boolean {
    return callingDrivers().some((folder) => this.folders.has(folder));
  }

  private isCalledByNewCopy(): boolean {
    return callingDrivers().some((folder) => !this.required.has(folder));
  }

  private findLoaded(): void {
    this.nextLookAt = performance.now() + LOOK_EVERY_MS;
    for (const file of loadedFiles()) {
      const [, folder, name] = PACKAGE.exec(file) ?? [];
      const isEsModule = name === 'postgres' && file.startsWith(join(folder!, 'src'));
      if (!folder || isEsModule || this.required.has(folder)) continue;
      this.required.add(folder);
      this.folders.add(folder);
      if (name === 'postgres') this.watch(postgresJs, () => requireModule(join(file, '../query.js')));
      else this.watch(name === 'pg' ? pg : mysql2, () => requireModule(folder));
    }
  }

  /** Node does not list the ES modules that it has loaded, so this loads the copies that the app could import. */
  private async importPostgresJs(): Promise<void> {
    for (const folder of importableFiles('postgres').flatMap((file) => PACKAGE.exec(file)?.[1] ?? [])) {
      const entry = join(folder, 'src/index.js');
      // What cannot be loaded here, as under jest without ES modules, the app does not use.
      if (existsSync(entry) && !(await loadModule(entry).catch(() => undefined))) continue;
      const exports = await loadModule(join(folder, 'src/query.js')).catch(() => ({}));
      this.folders.add(folder);
      this.watch(postgresJs, () => exports);
    }
  }

  private watch(driver: Driver, load: () => unknown): void {
    this.watcher.attempt(driver.name, () => driver.watch(load() as never, this.watcher));
  }
}

/** The folders of the drivers that are on the stack. */
function callingDrivers(): string[] {
  return callingFiles().flatMap((file) => {
    if (!PACKAGE.test(file)) return [];
    return PACKAGE.exec(file.startsWith('file:') ? fileURLToPath(file) : file)![1]!;
  });
}

function callingFiles(): string[] {
  const { stackTraceLimit, prepareStackTrace } = Error;
  // This is how V8 gives a stack without formatting it.
  const configure = (settings: object): unknown => Object.assign(Error, settings);
  configure({ stackTraceLimit: FRAMES, prepareStackTrace: (_error: Error, frames: NodeJS.CallSite[]) => frames });
  const frames = new Error().stack as unknown as NodeJS.CallSite[];
  configure({ stackTraceLimit, prepareStackTrace });
  return frames.map((frame) => frame.getFileName() ?? '');
}
