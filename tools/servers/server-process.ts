import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { untilReady } from './until-ready.js';

const PORT_ATTEMPTS = 20;
const PORT_TAKEN = /Address (already )?in use/;

// Below the range of outgoing connections, so that none takes the port before a restart, and below Redis's ports.
const PORTS = [10_000, 12_000] as const;

/** How to run a server. */
export interface Launch {
  name: string;
  /** The server's own folder, which `stop` removes. */
  directory: string;
  /** The range that its port is taken from, without the end. */
  ports?: readonly [number, number];
  /** Runs before the first start on a port, and not before a restart. */
  configure?(port: number): Promise<unknown>;
  command(port: number): readonly string[];
  /** What it prints when it accepts connections. */
  ready: RegExp;
  /** Ends it at once. */
  signal: 'SIGKILL' | 'SIGQUIT';
  user?: { uid: number; gid: number };
}

/** A server on a free loopback port. It never outlives the process that started it. */
export class ServerProcess {
  protected child: ChildProcess | undefined;
  private chosenPort = 0;

  protected constructor(private readonly launch: Launch) {}

  protected get directory(): string {
    return this.launch.directory;
  }

  get port(): number {
    return this.chosenPort;
  }

  /** Ends the server as a crash would. `restart` brings it back. */
  async kill(): Promise<void> {
    const child = this.child;
    if (child) await new Promise((resolve) => child.once('exit', resolve).kill(this.launch.signal));
  }

  /** Kills the server if it runs, and starts it on the same port, with its data. */
  async restart(): Promise<void> {
    await this.kill();
    await this.run();
  }

  /** Ends the server for good and removes its files. */
  async stop(): Promise<void> {
    await this.kill();
    await rm(this.launch.directory, { recursive: true, force: true, maxRetries: 3 });
  }

  /** The first start: `prepare` fills the folder, and then ports are tried until one is free. */
  protected async open(prepare?: () => Promise<unknown>): Promise<this> {
    try {
      await prepare?.();
      for (let attempt = 1; ; attempt++) {
        this.chosenPort = randomInt(...(this.launch.ports ?? PORTS));
        await this.launch.configure?.(this.port);
        try {
          await this.run();
          return this;
        } catch (error) {
          if (attempt === PORT_ATTEMPTS || !PORT_TAKEN.test(String(error))) throw error;
        }
      }
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  private async run(): Promise<void> {
    const { name, directory, command, ready, signal, user } = this.launch;
    // A shell in the server's process group waits on a pipe from us. However we end, the pipe closes.
    const withWatchdog = `exec 3<&0; (read -r line <&3; kill -s ${signal.slice(3)} 0) >/dev/null 2>&1 & exec "$@"`;
    const options = { cwd: directory, detached: true, env: { ...process.env, LC_ALL: 'C' }, ...user };
    const child = spawn('sh', ['-c', withWatchdog, 'sh', ...command(this.port)], options);
    if (child.pid !== undefined) this.child = child;
    child.once('exit', () => (this.child = undefined));

    await untilReady(child, name, [child.stdout, child.stderr], ready);
  }
}
