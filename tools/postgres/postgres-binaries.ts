import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onPath } from '../servers/on-path.js';
import { cacheFolder, unpack, type Distribution } from '../servers/unpack.js';

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

const POSTGRES: Distribution = {
  name: 'PostgreSQL',
  packages: ['postgresql'],
  launchers: {
    postgres: `"$root"${DEBIAN_VERSIONS}/*/bin/postgres`,
    initdb: `"$root"${DEBIAN_VERSIONS}/*/bin/initdb`,
  },
  installCommands: {
    'apt-get': 'sudo apt-get install postgresql',
    dnf: 'sudo dnf install postgresql-server',
    pacman: 'sudo pacman -S postgresql',
    apk: 'sudo apk add postgresql',
    zypper: 'sudo zypper install postgresql-server',
    brew: 'brew install postgresql',
  },
};

/** The folder that holds `postgres` and `initdb`. */
export interface PostgresBinaries {
  folder: string;
  /** The folder holds the whole server, and works wherever it is copied. */
  unpacked: boolean;
}

/**
 * PostgreSQL from PATH or from where Debian installs it, or else the distribution's, unpacked into `directory`.
 * Where none can be had, it rejects with the line that installs one.
 */
export async function findPostgresBinaries(directory = cacheFolder('postgres')): Promise<PostgresBinaries> {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const newestFirst = versions.sort((a, b) => Number(b) - Number(a)).map((name) => join(DEBIAN_VERSIONS, name, 'bin'));
  const installed = onPath('postgres', newestFirst);
  if (installed) return { folder: dirname(realpathSync(installed)), unpacked: false };
  await unpack(POSTGRES, directory);
  return { folder: directory, unpacked: true };
}
