import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { onPath } from './on-path.js';

const run = promisify(execFile);

/** How to get a server that is not installed. */
export interface Distribution {
  name: string;
  /** Debian's packages. */
  packages: readonly string[];
  /** For each program, the shell words that run it from the unpacked files in `$root`. */
  launchers: Readonly<Record<string, string>>;
  /** For each package manager, the line that installs the server. */
  installCommands: Readonly<Record<string, string>> & { brew: string };
}

/** The project's folder for an unpacked server. */
export function cacheFolder(name: string): string {
  let folder = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(folder, 'package.json')) && folder !== dirname(folder)) folder = dirname(folder);
  return join(folder, '.cache', name);
}

/**
 * Makes sure that `directory` holds the server's launchers. Nothing is installed, and no service starts.
 * Where that cannot be done, it rejects with the line that installs the server.
 */
export async function unpack(distribution: Distribution, directory: string): Promise<void> {
  const { name, launchers, installCommands } = distribution;
  const isUnpacked = (): boolean => Object.keys(launchers).every((program) => existsSync(join(directory, program)));
  if (isUnpacked()) return;

  const manager = Object.entries(installCommands).find(([program]) => onPath(program));
  const advice = `${name} was not found. Install it with: ${manager?.[1] ?? installCommands.brew}`;
  const aptGet = onPath('apt-get');
  if (!aptGet) throw new Error(advice);
  try {
    await unpackInto(directory, distribution, aptGet);
  } catch (cause) {
    // Another process may have finished first; its copy is as good.
    if (!isUnpacked()) throw new Error(advice, { cause });
  }
}

function launcherOf(command: string): string {
  return `#!/bin/sh
root="\${0%/*}"
for libraries in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
  export LD_LIBRARY_PATH="$libraries\${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
exec ${command} "$@"
`;
}

/** Works in a folder of its own and renames the result, so that nobody ever sees half of it. */
async function unpackInto(directory: string, { packages, launchers }: Distribution, aptGet: string): Promise<void> {
  await mkdir(dirname(directory), { recursive: true });
  const work = await mkdtemp(`${directory}-`);
  try {
    const root = join(work, 'root');
    for (const archive of await download(packages, work, aptGet)) await run('dpkg-deb', ['--extract', archive, root]);
    for (const [program, command] of Object.entries(launchers)) {
      await writeFile(join(root, program), launcherOf(command), { mode: 0o755 });
      await run(join(root, program), ['--version']);
    }
    await rename(root, directory);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

/** Fetches the libraries that this system lacks too. apt gets lists of its own: the system's may be empty or old. */
async function download(packages: readonly string[], work: string, aptGet: string): Promise<string[]> {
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
  await apt('install', '--download-only', '--reinstall', '--no-install-recommends', ...packages);
  return (await readdir(archives)).filter((name) => name.endsWith('.deb')).map((name) => join(archives, name));
}
