import { execFile } from 'node:child_process';
import { chown, cp, mkdtemp } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { ServerProcess } from '../servers/server-process.js';
import { unprivilegedUser } from '../servers/unprivileged-user.js';
import { findPostgresBinaries } from './postgres-binaries.js';

const run = promisify(execFile);

const INITDB = ['--pgdata=data', '--username=postgres', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync'];
const SETTINGS = ['listen_addresses=127.0.0.1', 'unix_socket_directories=', 'fsync=off', 'shared_buffers=16MB'];
const MAKE_STANDBY = 'cp -Rp "$1" data && rm data/postmaster.pid && touch data/standby.signal';

/** A real, empty PostgreSQL. Unlike PGlite it has many sessions, so it has their locks, limits and failures. */
export class PostgresServer extends ServerProcess {
  /** Resolves when the server accepts connections. Each of `settings` is `name=value`. */
  static start(settings: readonly string[] = []): Promise<PostgresServer> {
    return PostgresServer.create(settings);
  }

  /** A streaming replica of this server, which applies each commit `lagMs` late. The server must have been idle. */
  startReplica(lagMs: number): Promise<PostgresServer> {
    const source = `primary_conninfo=host=127.0.0.1 port=${this.port} user=postgres`;
    return PostgresServer.create([source, `recovery_min_apply_delay=${lagMs}`], join(this.directory, 'data'));
  }

  /** With `original`, it is a standby that starts from a copy of that data folder, as if after a crash. */
  private static async create(settings: readonly string[], original?: string): Promise<PostgresServer> {
    const binaries = await findPostgresBinaries();
    const directory = await mkdtemp(join(tmpdir(), 'postgres-'));
    const user = unprivilegedUser();
    // Another user may not be able to reach the project's folder.
    const folder = user && binaries.unpacked ? join(directory, 'server') : binaries.folder;
    const flags = [...SETTINGS, ...settings].flatMap((setting) => ['-c', setting]);
    const server = new PostgresServer({
      name: 'PostgreSQL',
      directory,
      command: (port) => [join(folder, 'postgres'), '-D', 'data', '-p', String(port), ...flags],
      ready: /ready to accept (read.only )?connections/,
      // SIGKILL would leave its shared memory behind.
      signal: 'SIGQUIT',
      user,
    });
    return server.open(async () => {
      if (folder !== binaries.folder) await cp(binaries.folder, folder, { recursive: true, verbatimSymlinks: true });
      if (user) await chown(directory, user.uid, user.gid);
      const options = { cwd: directory, ...user };
      if (original === undefined) await run(join(folder, 'initdb'), INITDB, options);
      else await run('sh', ['-c', MAKE_STANDBY, 'sh', original], options);
    });
  }

  get url(): string {
    return `postgres://postgres@127.0.0.1:${this.port}/postgres`;
  }
}
