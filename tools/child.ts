import { fork, type ChildProcess } from 'node:child_process';
import { basename } from 'node:path';

type Methods = Record<string, (...args: never[]) => unknown>;
type Call = { id: number; method: string; args: never[] };
type Reply = { id: number; result?: unknown; error?: string };

/** A Node program in a process of its own, whose methods are called over IPC. The program calls {@link serveParent}. */
export class Child<Api extends Methods> {
  private readonly process: ChildProcess;
  private readonly waiting = new Map<number, (reply: Reply) => void>();
  private readonly listening: Promise<unknown>;
  private readonly ended: Promise<Omit<Reply, 'id'>>;
  private calls = 0;

  constructor(program: URL, execArgv: string[] = []) {
    this.process = fork(program, { execArgv, serialization: 'advanced' });
    this.process.on('message', (reply: Reply) => this.waiting.get(reply.id)?.(reply));
    this.ended = new Promise((resolve) => {
      const end = (cause: unknown): void => resolve({ error: `${basename(program.pathname)} ended (${cause}).` });
      this.process.on('error', end).once('exit', (code, signal) => end(signal ?? code));
    });
    void this.ended.then((failure) => this.waiting.forEach((settle, id) => settle({ id, ...failure })));
    this.listening = Promise.race([this.ended, new Promise((resolve) => this.process.once('message', resolve))]);
  }

  /** Rejects if the method throws or the process ends first. */
  async call<Name extends keyof Api & string>(
    method: Name,
    ...args: Parameters<Api[Name]>
  ): Promise<Awaited<ReturnType<Api[Name]>>> {
    await this.listening;
    if (!this.process.connected) throw new Error((await this.ended).error);
    const id = ++this.calls;
    const { result, error } = await new Promise<Reply>((resolve) => {
      this.waiting.set(id, resolve);
      this.process.send({ id, method, args });
    });
    this.waiting.delete(id);
    if (error !== undefined) throw new Error(error);
    return result as Awaited<ReturnType<Api[Name]>>;
  }

  /** Stops the process with SIGSTOP until `thaw`. Calls made meanwhile wait in its pipe. */
  freeze(): void {
    this.process.kill('SIGSTOP');
  }

  thaw(): void {
    this.process.kill('SIGCONT');
  }

  async stop(): Promise<void> {
    this.process.kill('SIGKILL');
    await this.ended;
  }
}

/** Answers a {@link Child}'s calls, and ends this process when its parent ends, however that happens. */
export function serveParent(methods: Methods): void {
  const orphaned = (): never => process.exit();
  const send = (reply: Reply): unknown => process.send?.(reply, (error: Error | null) => error && orphaned());

  // Ctrl-C reaches the whole process group, but the parent stops things in order.
  process.on('SIGINT', () => undefined);
  process.on('disconnect', orphaned);
  process.on('message', async ({ id, method, args }: Call) => {
    try {
      send({ id, result: await methods[method]?.(...args) });
    } catch (error) {
      send({ id, error: (error as Error).message });
    }
  });
  send({ id: 0 });
}
