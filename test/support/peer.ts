import { fork, type ChildProcess } from 'node:child_process';
import type { EventEmitter } from 'node:events';

type Methods = Record<string, (...args: any[]) => unknown>;
type Channel = Pick<EventEmitter, 'on'> & { send?(message: any, sent: (error: Error | null) => void): unknown };

/** Milliseconds on a clock that all processes of this machine share. */
export const now = (): number => Number(process.hrtime.bigint() / 1000n) / 1000;

/** The other end of an IPC channel: calls its methods, and serves it ours. A call to a dead peer never settles. */
export class Peer<Theirs extends Methods> {
  private readonly waiting = new Map<number, (result: any) => void>();
  private calls = 0;

  constructor(
    private readonly channel: Channel,
    ours: Methods,
  ) {
    channel.on('message', async ({ id, method, args, result }) => {
      if (method) return this.send({ id, result: await ours[method]!(...args) });
      this.waiting.get(id)!(result);
      this.waiting.delete(id);
    });
  }

  call<Name extends keyof Theirs>(
    method: Name,
    ...args: Parameters<Theirs[Name]>
  ): Promise<Awaited<ReturnType<Theirs[Name]>>> {
    return new Promise((resolve) => {
      this.waiting.set(++this.calls, resolve);
      this.send({ id: this.calls, method, args });
    });
  }

  private send(message: object): void {
    this.channel.send!(message, () => undefined); // Peers are killed on purpose.
  }
}

/** A compiled program running as a child process. */
export class Child<Theirs extends Methods> extends Peer<Theirs> {
  /** Its exit code, or `null` if it was killed. */
  readonly exited: Promise<number | null>;
  private readonly process: ChildProcess;

  constructor(program: string, ours: Methods) {
    const child = fork(program, { execArgv: [] });
    super(child, ours);
    this.process = child;
    this.exited = new Promise((resolve) => child.once('exit', resolve));
  }

  /** Stops the process with SIGSTOP until `thaw`. Calls made meanwhile wait in its pipe. */
  freeze(): void {
    this.process.kill('SIGSTOP');
  }

  thaw(): void {
    this.process.kill('SIGCONT');
  }

  async kill(): Promise<void> {
    this.process.kill('SIGKILL');
    await this.exited;
  }
}

/** The parent of this child process, which ends when the parent does. */
export function parent<Theirs extends Methods>(ours: Methods): Peer<Theirs> {
  process.once('disconnect', () => process.exit(1));
  return new Peer(process, ours);
}
