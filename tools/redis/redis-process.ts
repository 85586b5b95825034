import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ServerProcess } from '../servers/server-process.js';
import { findRedisBinary } from './redis-binary.js';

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
export class RedisProcess extends ServerProcess {
  /** Resolves when the server accepts connections. */
  static async start(options: RedisProcessOptions = {}): Promise<RedisProcess> {
    const binary = await findRedisBinary();
    const directory = await mkdtemp(join(tmpdir(), 'redis-'));
    const server = new RedisProcess({
      name: 'Redis',
      directory,
      // Cluster also listens 10,000 higher, which is still below the range of outgoing connections.
      ports: [12_000, 22_000],
      configure: (port) => writeFile(join(directory, 'redis.conf'), configFile(port, options)),
      command: () => [binary, 'redis.conf', ...(options.sentinel ? ['--sentinel'] : [])],
      ready: /Ready to accept connections|Sentinel ID is/,
      signal: 'SIGKILL',
    });
    return server.open();
  }

  get url(): string {
    return `redis://127.0.0.1:${this.port}`;
  }

  get running(): boolean {
    return this.child !== undefined;
  }

  /** Stops the process with SIGSTOP until `thaw`. Its sockets stay open, and nothing answers. */
  freeze(): void {
    this.child?.kill('SIGSTOP');
  }

  thaw(): void {
    this.child?.kill('SIGCONT');
  }

  /** Kills the server if it runs, and starts it on the same port. A `persistent` one keeps its data unless `empty`. */
  override async restart({ empty = false } = {}): Promise<void> {
    if (empty) {
      await this.kill();
      for (const data of ['appendonlydir', 'appendonly.aof', 'dump.rdb']) {
        await rm(join(this.directory, data), { recursive: true, force: true });
      }
    }
    await super.restart();
  }
}

function configFile(port: number, { config = [], persistent, sentinel }: RedisProcessOptions): string {
  const storage = ['save ""', `appendonly ${persistent ? 'yes' : 'no'}`, 'appendfsync no'];
  const lines = [
    'bind 127.0.0.1',
    `port ${port}`,
    ...(sentinel ? [] : storage),
    ...(typeof config === 'function' ? config(port) : config),
  ];
  return `${lines.join('\n')}\n`;
}
