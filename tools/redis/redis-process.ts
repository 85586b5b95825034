import { spawn, type ChildProcess } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findRedisBinary } from './redis-binary.js';
import { untilReady } from '../servers/until-ready.js';

const PORT_ATTEMPTS = 20;
const READY = /Ready to accept connections|Sentinel ID is/;
const PORT_TAKEN = /Address (already )?in use/;

// The server shares a process group with a shell that waits on a pipe from us. However we end, even by SIGKILL, the
// pipe closes and the shell kills the group.
const WITH_WATCHDOG = 'exec 3<&0; (read -r line <&3; kill -9 0) >/dev/null 2>&1 & exec "$@"';

/** How to run a server. */
export interface RedisProcessOptions {
  /** Lines of redis.conf, or a function from the chosen port to them. */
  config?: readonly string[] | ((port: number) => readonly string[]);
  /** Keep every acknowledged write across `kill` and `restart`. By default nothing is written to disk. */
  persistent?: boolean;
  /** Run a Sentinel in place of a data server. */
  sentinel?: boolean;
}

/** A Redis server on a free loopback port. It never outlives the process that started it. */
export class RedisProcess {
  private child: ChildProcess | undefined;

  private constructor(
    readonly port: number,
    private readonly directory: string,
    private readonly options: RedisProcessOptions,
  ) {}

  /** Resolves when the server accepts connections. */
  static async start(options: RedisProcessOptions = {}): Promise<RedisProcess> {
    for (let attempt = 1; ; attempt++) {
      // Below the range of outgoing connections, so that none takes the port before a restart. Cluster adds 10,000.
      const server = new RedisProcess(randomInt(12_000, 22_000), await mkdtemp(join(tmpdir(), 'redis-')), options);
      try {
        await server.configure();
        await server.launch();
        return server;
      } catch (error) {
        await server.stop();
        if (attempt === PORT_ATTEMPTS || !PORT_TAKEN.test(String(error))) throw error;
      }
    }
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  get running(): boolean {
    return this.child !== undefined;
  }

  /** Ends the server with SIGKILL. `restart` brings it back. */
  async kill(): Promise<void> {
    const child = this.child;
    if (!child) return;
    await new Promise((resolve) => child.once('exit', resolve).kill('SIGKILL'));
  }

  /** Stops the process with SIGSTOP until `thaw`. Its sockets stay open, and nothing answers. */
  freeze(): void {
    this.child?.kill('SIGSTOP');
  }

  thaw(): void {
    this.child?.kill('SIGCONT');
  }

  /** Kills the server if it runs, and starts it on the same port. A `persistent` one keeps its data unless `empty`. */
  async restart({ empty = false } = {}): Promise<void> {
    await this.kill();
    if (empty) {
      for (const data of ['appendonlydir', 'appendonly.aof', 'dump.rdb']) {
        await rm(join(this.directory, data), { recursive: true, force: true });
      }
    }
    await this.launch();
  }

  /** Ends the server for good and removes its files. */
  async stop(): Promise<void> {
    await this.kill();
    await rm(this.directory, { recursive: true, force: true, maxRetries: 3 });
  }

  private async configure(): Promise<void> {
    const { config = [], persistent, sentinel } = this.options;
    const storage = ['save ""', `appendonly ${persistent ? 'yes' : 'no'}`, 'appendfsync no'];
    const lines = [
      'bind 127.0.0.1',
      `port ${this.port}`,
      ...(sentinel ? [] : storage),
      ...(typeof config === 'function' ? config(this.port) : config),
    ];
    await writeFile(join(this.directory, 'redis.conf'), `${lines.join('\n')}\n`);
  }

  private async launch(): Promise<void> {
    const command = [await findRedisBinary(), 'redis.conf', ...(this.options.sentinel ? ['--sentinel'] : [])];
    const child = spawn('sh', ['-c', WITH_WATCHDOG, 'sh', ...command], { cwd: this.directory, detached: true });
    if (child.pid !== undefined) this.child = child;
    child.once('exit', () => (this.child = undefined));

    await untilReady(child, 'Redis', [child.stdout, child.stderr], READY);
  }
}
