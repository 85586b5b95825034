import { existsSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { controlOf } from '../../core/transactions/statements.js';
import { intercept } from '../../support/intercept.js';
import { unlessRefused, importableFiles, loadedFiles, loadModule, requireModule } from '../discovery.js';
import type { DatabaseHooks } from '../hooks.js';
import type { Driver, Exports } from './driver.js';
import { mysql2 } from './mysql2.js';
import { pg } from './pg.js';
import { postgresJs } from './postgres-js.js';

/** The folder and the name of a driver's package, in the path of one of its files. */
const PACKAGE = /^(.*[\\/]node_modules[\\/](pg|mysql2|postgres))[\\/](?!node_modules[\\/])/;
/** Enough to reach the driver through any tracer's wrappers of a socket. */
const FRAMES = 30;
/** Listing the loaded modules is slow, so sockets that no driver opened, such as a tunnel's, cause it only this often. */
const LOOK_EVERY_MS = 1000;
/** A `BEGIN` is short, even with a tracer's comment. */
const MOST_BYTES = 1024;
/** PostgreSQL's Query message, and its Parse message with the statement's name. The length is 4 bytes. */
const POSTGRES = /^(?:Q\0\0..|P\0\0..[^\0]*\0)([^\0]*)\0/s;
/** MySQL's first packet of COM_QUERY, which may say that it has no attributes. The length is 3 bytes. */
// eslint-disable-next-line no-control-regex -- a binary protocol
const MYSQL = /^..\0\0\x03(?:\0\x01)?(.*)/s;

/** Finds every copy of a driver that the process uses, and hooks into it. An ORM may bring a copy of its own. */
export class Drivers {
  /** Whether this file is part of a bundle. The drivers then are too, and have no files to be found by. */
  readonly isBundled = !/drivers\.[jt]s$/.test(callingFiles()[0]!);
  /** The folders of the copies that have hooks. */
  private readonly folders = new Set<string>();
  /** Those that were found as CommonJS. postgres.js 3 has an ES module beside that. */
  private readonly required = new Set<string>();
  private nextLookAt = 0;
  private stopListening: (() => void) | undefined;

  constructor(private readonly hooks: DatabaseHooks) {}

  async start(): Promise<void> {
    this.findLoaded();
    // An ORM may load its driver at any time, but no statement is sent before a socket has connected.
    this.hooks.intercept(Socket.prototype, 'connect', (connect) => {
      const isNewCopy = (folder: string): boolean => !this.required.has(folder);
      if (performance.now() >= this.nextLookAt || callingDrivers().some(isNewCopy)) this.findLoaded();
      return connect();
    });
    await this.importPostgresJs();
  }

  /** Watches the copy that a pool belongs to. Returns false if the object is no driver's pool. */
  adopt(candidate: object, isWatching: boolean): boolean {
    return [pg, postgresJs, mysql2].some((driver) => {
      const watch = unlessRefused(() => driver.watchingOf(candidate, this.hooks));
      if (watch && isWatching) this.hooks.attempt(driver.name, watch);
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
      if (!beginsTransaction(chunk) || followed.has(socket) || this.hooks.mayBegin) return write();
      // postgres.js does not show its sockets, so the stack must tell whose this one is.
      if (callingDrivers().some((folder) => this.folders.has(folder))) {
        followed.add(socket);
      } else {
        this.stopListeningForUnseen();
        const cure = 'Pass its pool to watchTransactions, or wrap its transactions in transaction().';
        this.hooks.loseSight('a database driver', 'it is bundled, or is not pg, postgres or mysql2', cure);
      }
      return write();
    });
    this.stopListening = this.hooks.onClose(undo);
  }

  stopListeningForUnseen(): void {
    this.stopListening?.();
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
    this.hooks.attempt(driver.name, () => driver.watch(load() as Exports, this.hooks));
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

/** Whether these bytes, written to a socket, begin a transaction in PostgreSQL's or MySQL's protocol. */
function beginsTransaction(chunk: unknown): boolean {
  // Both have a zero there. That turns away all text, such as HTTP and Redis's protocol.
  if (!Buffer.isBuffer(chunk) || chunk[2] !== 0) return false;
  const bytes = chunk.toString('latin1', 0, MOST_BYTES);
  const [, text] = POSTGRES.exec(bytes) ?? MYSQL.exec(bytes) ?? [];
  return text !== undefined && controlOf(text) === 'begin';
}
