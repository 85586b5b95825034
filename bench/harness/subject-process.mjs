import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { install } from './install.mjs';

const VARIANTS = join(import.meta.dirname, '../variants');

/** A subject in a process of its own, so that it shares no heap, compiled code or promise hooks with another. */
class SubjectProcess {
  #child;
  #exited;

  constructor(subject, { node, nest, silent, script = join(import.meta.dirname, 'worker.mjs') }) {
    this.subject = subject;
    if (node || nest) install(VARIANTS);
    const preload = nest ? ['--import', pathToFileURL(join(VARIANTS, `nest${nest}.mjs`)).href] : [];
    this.#child = fork(script, {
      stdio: silent ? ['ignore', 'ignore', 'ignore', 'ipc'] : 'inherit',
      execPath: node ? join(VARIANTS, 'node_modules/.bin/node') : process.execPath,
      execArgv: ['--expose-gc', '--max-old-space-size=4096', ...preload],
      env: { ...process.env, NODE_ENV: 'production' },
    });
    this.#exited = once(this.#child, 'exit').then(([code, signal]) => [{ error: `ended with ${signal ?? code}` }]);
  }

  /** Runs one of the commands of its script. */
  async ask(...command) {
    // A message that cannot be sent means that the process has ended, which is reported below.
    this.#child.send(command, () => undefined);
    const [{ result, error }] = await Promise.race([once(this.#child, 'message'), this.#exited]);
    if (error) throw new Error(`${this.subject}: ${error}`);
    return result;
  }

  async stop() {
    this.#child.kill('SIGKILL');
    await this.#exited;
  }
}

/** Calls `work` with a function that starts a subject for the scenario, and ends every process that it started. */
export async function withSubjects(scenario, work) {
  const started = [];
  const start = async (subject, settings) => {
    const child = new SubjectProcess(subject, scenario);
    started.push(child);
    child.port = await child.ask('open', subject, { ...scenario, ...settings });
    return child;
  };
  try {
    return await work(start);
  } finally {
    await Promise.all(started.map((child) => child.stop()));
  }
}
