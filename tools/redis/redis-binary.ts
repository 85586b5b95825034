import { join } from 'node:path';
import { onPath } from '../servers/on-path.js';
import { cacheFolder, unpack, type Distribution } from '../servers/unpack.js';

const REDIS: Distribution = {
  name: 'Redis',
  packages: ['redis-server', 'redis-tools'],
  launchers: { 'redis-server': '"$root/usr/bin/redis-server"' },
  installCommands: {
    'apt-get': 'sudo apt-get install redis-server',
    dnf: 'sudo dnf install valkey',
    pacman: 'sudo pacman -S valkey',
    apk: 'sudo apk add redis',
    zypper: 'sudo zypper install redis',
    brew: 'brew install redis',
  },
};

/**
 * The path of a Redis server: the one on PATH, or else the distribution's, unpacked into `directory`.
 * Where neither can be had, it rejects with the line that installs one.
 */
export async function findRedisBinary(directory = cacheFolder('redis')): Promise<string> {
  const installed = onPath('redis-server') ?? onPath('valkey-server');
  if (installed) return installed;
  await unpack(REDIS, directory);
  return join(directory, 'redis-server');
}
