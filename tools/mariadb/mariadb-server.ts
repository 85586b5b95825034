import { mkdir, mkdtemp } from 'node:fs/promises';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { ServerProcess } from '../servers/server-process.js';
import { findMariaDbCommand } from './mariadb-binary.js';

const SETTINGS = [
  '--bind-address=127.0.0.1',
  '--socket=socket',
  // Without accounts it needs no system tables, which take seconds to install.
  '--skip-grant-tables',
  '--character-set-server=utf8mb4',
  '--innodb-log-file-size=4M',
  '--innodb-buffer-pool-size=16M',
];

/** A real MariaDB with one empty database. */
export class MariaDbServer extends ServerProcess {
  /** Resolves when the server accepts connections. */
  static async start(): Promise<MariaDbServer> {
    const command = await findMariaDbCommand();
    const directory = await mkdtemp(join(tmpdir(), 'mariadb-'));
    const flags = [...SETTINGS, `--datadir=${directory}`, `--user=${userInfo().username}`];
    const server = new MariaDbServer({
      name: 'MariaDB',
      directory,
      command: (port) => [...command, ...flags, `--port=${port}`],
      ready: /ready for connections/,
      signal: 'SIGKILL',
    });
    return server.open(() => mkdir(join(directory, 'test')));
  }

  get url(): string {
    return `mysql://root@127.0.0.1:${this.port}/test`;
  }
}
