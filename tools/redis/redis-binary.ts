import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const run = promisify(execFile);

const INSTALL_COMMANDS = {
  'apt-get': 'sudo apt-get install redis-server',
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'sudo apk add redis',
  zypper: 'sudo zypper install redis',
};

const LAUNCHER = `#!/bin/sh
root="\${0%/*}"
for libraries in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec "$root/usr/bin/redis-server" "$@"
`;

/**
 * The path of a Redis server: the one on PATH, or else the distribution's, unpacked into `directory`.
 * Where neither can be had, it rejects with the line that installs one.
 */
export async function findRedisBinary(directory = join(projectRoot(), '.cache', 'redis')): Promise<string> {
  const installed = onPath('redis-server') ?? onPath('valkey-server');
  if (installed) return installed;

  const launcher = join(directory, 'redis-server');
  if (existsSync(launcher)) return launcher;

  const manager = Object.entries(INSTALL_COMMANDS).find(([program]) => onPath(program));
  const advice = `Redis was not found. Install it with: ${manager?.[1] ?? 'brew install redis'}`;
  const aptGet = onPath('apt-get');
  if (!aptGet) throw new Error(advice);
  try {
    await unpackInto(directory, aptGet);
  } catch (cause) {
    // Another process may have finished first; its copy is as good.
    if (!existsSync(launcher)) throw new Error(advice, { cause });
  }
  return launcher;
}

function onPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

function projectRoot(): string {
  let folder = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(folder, 'package.json')) && folder !== dirname(folder)) folder = dirname(folder);
  return folder;
}

/** Works in a folder of its own and renames the result, so that nobody ever sees half of it. */
async function unpackInto(directory: string, aptGet: string): Promise<void> {
  await mkdir(dirname(directory), { recursive: true });
  const work = await mkdtemp(`${directory}-`);
  try {
    const root = join(work, 'root');
    for (const archive of await downloadPackages(work, aptGet)) await run('dpkg-deb', ['--extract', archive, root]);
    await writeFile(join(root, 'redis-server'), LAUNCHER, { mode: 0o755 });
    await run(join(root, 'redis-server'), ['--version']);
    await rename(root, directory);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** Fetches Redis and the libraries that this system lacks. apt gets lists of its own: the system's may be empty or old. */
async function downloadPackages(work: string, aptGet: string): Promise<string[]> {
  const archives = join(work, 'archives');
  await mkdir(join(work, 'lists', 'partial'), { recursive: true });
  await mkdir(join(archives, 'partial'), { recursive: true });
  // The system's hooks act on the system's own folders, and apt reads this file after the ones that set them.
  const settings = join(work, 'apt.conf');
  await writeFile(
    settings,
    `#clear APT::Update::Pre-Invoke;
     #clear APT::Update::Post-Invoke;
     #clear APT::Update::Post-Invoke-Success;
     Dir::State::Lists "${join(work, 'lists')}";
     Dir::Cache "${work}";
     Debug::NoLocking "true";`,
  );
  const apt = (...args: string[]): Promise<unknown> => run(aptGet, ['--config-file', settings, '-qq', ...args]);
  await apt('update');
  await apt('install', '--download-only', '--reinstall', '--no-install-recommends', 'redis-server', 'redis-tools');
  return (await readdir(archives)).filter((name) => name.endsWith('.deb')).map((name) => join(archives, name));
}
