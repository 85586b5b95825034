import { chmod, cp, mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onPath } from '../servers/on-path.js';
import { ServerProcess } from '../servers/server-process.js';
import { cacheFolder, unpack, type Distribution } from '../servers/unpack.js';
import { unprivilegedUser } from '../servers/unprivileged-user.js';

const PGBOUNCER: Distribution = {
  name: 'PgBouncer',
  packages: ['pgbouncer'],
  launchers: { pgbouncer: '"$root/usr/sbin/pgbouncer"' },
  installCommands: {
    'apt-get': 'sudo apt-get install pgbouncer',
    dnf: 'sudo dnf install pgbouncer',
    pacman: 'sudo pacman -S pgbouncer',
    apk: 'sudo apk add pgbouncer',
    zypper: 'sudo zypper install pgbouncer',
    brew: 'brew install pgbouncer',
  },
};

/** The installed PgBouncer, or else the distribution's, unpacked into `directory`. */
export async function findPgBouncerBinary(
  directory = cacheFolder('pgbouncer'),
): Promise<{ path: string; unpacked: boolean }> {
  const installed = onPath('pgbouncer', ['/usr/sbin']);
  if (installed) return { path: installed, unpacked: false };
  await unpack(PGBOUNCER, directory);
  return { path: join(directory, 'pgbouncer'), unpacked: true };
}

/** A real PgBouncer in transaction mode. It wipes the session after every transaction, so none can be relied on. */
export class PgBouncer extends ServerProcess {
  /** Lets `role` in to every database of the PostgreSQL on this loopback port. */
  static async start(postgresPort: number, role: string): Promise<PgBouncer> {
    const binary = await findPgBouncerBinary();
    const directory = await mkdtemp(join(tmpdir(), 'pgbouncer-'));
    const user = unprivilegedUser();
    // Another user may not be able to reach the project's folder.
    const path = user && binary.unpacked ? join(directory, 'server', 'pgbouncer') : binary.path;
    const server = new PgBouncer({
      name: 'PgBouncer',
      directory,
      configure: (port) => writeFile(join(directory, 'pgbouncer.ini'), settings(port, postgresPort)),
      command: () => [path, 'pgbouncer.ini'],
      ready: /process up/,
      signal: 'SIGKILL',
      user,
    });
    return server.open(async () => {
      if (path !== binary.path)
        await cp(dirname(binary.path), dirname(path), { recursive: true, verbatimSymlinks: true });
      await writeFile(join(directory, 'users.txt'), `"${role}" ""\n`);
      await chmod(directory, 0o755);
    });
  }
}

function settings(port: number, postgresPort: number): string {
  return `[databases]
* = host=127.0.0.1 port=${postgresPort}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
default_pool_size = 2
server_reset_query_always = 1
`;
}
