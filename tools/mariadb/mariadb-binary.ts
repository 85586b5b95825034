import { join } from 'node:path';
import { onPath } from '../servers/on-path.js';
import { cacheFolder, unpack, type Distribution } from '../servers/unpack.js';

const MARIADB: Distribution = {
  name: 'MariaDB',
  packages: ['mariadb-server-core'],
  launchers: { mariadbd: '"$root/usr/sbin/mariadbd"' },
  installCommands: {
    'apt-get': 'sudo apt-get install mariadb-server-core',
    dnf: 'sudo dnf install mariadb-server',
    pacman: 'sudo pacman -S mariadb',
    apk: 'sudo apk add mariadb',
    zypper: 'sudo zypper install mariadb',
    brew: 'brew install mariadb',
  },
};

/**
 * The command that runs a MariaDB server without the system's settings: the installed one, or else the
 * distribution's, unpacked into `directory`. Where neither can be had, it rejects with the line that installs one.
 */
export async function findMariaDbCommand(directory = cacheFolder('mariadb')): Promise<string[]> {
  const installed = onPath('mariadbd', ['/usr/sbin', '/usr/libexec']);
  if (installed) return [installed, '--no-defaults'];
  await unpack(MARIADB, directory);
  return [join(directory, 'mariadbd'), '--no-defaults', `--basedir=${join(directory, 'usr')}`];
}
