import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import type { Settings } from './app/settings.js';
import { Client } from './client.js';

const PROGRAM = 'build/test/differential/app/main.js';
// A release is built on first use.
const TIMEOUT_MS = 120_000;

/** What an app has counted since it started. */
export interface Counts {
  runs: Record<string, number>;
  redisHits: number;
  warnings: string[];
}

/** The app, in a process of its own. */
export class AppProcess {
  /** Set once `ready` has resolved. */
  client!: Client;
  readonly ready: Promise<void>;
  private readonly child: ChildProcess;
  private readonly exited: Promise<unknown>;

  constructor(settings: Settings) {
    this.child = fork(PROGRAM, [JSON.stringify(settings)], { execArgv: [] });
    this.exited = once(this.child, 'exit');
    this.ready = this.nextMessage<number>().then((port) => void (this.client = new Client(port)));
  }

  counts(): Promise<Counts> {
    this.child.send('counts');
    return this.nextMessage();
  }

  async stop(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.exited;
  }

  private async nextMessage<T>(): Promise<T> {
    const message = once(this.child, 'message', { signal: AbortSignal.timeout(TIMEOUT_MS) });
    const ended = this.exited.then(() => Promise.reject(new Error('The app has ended')));
    return (await Promise.race([message, ended]))[0];
  }
}
