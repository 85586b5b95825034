import { Child, now } from '../support/peer.js';
import { RedisProxy } from '../support/proxy.js';
import type { Topology } from '../support/topologies.js';
import { until } from '../support/until.js';
import type { Entry, History, Write } from './history.js';
import type { Random } from './random.js';
import { Source } from './source.js';
import type { Worker } from './worker.js';

const BOOT_MS = 60_000;
const STOP_MS = 40_000;

/** What a worker may ask for. */
export type Coordinator = ReturnType<Instances['methodsFor']>;

/** A running worker and its network. */
export interface Member {
  number: number;
  child: Child<Worker>;
  proxy: RedisProxy;
}

/** The worker processes, their source, and the history that they write. */
export class Instances {
  readonly members: Member[] = [];
  operations = 0;
  private readonly history: Omit<History, 'faults'> = { entries: [], lives: [] };
  private readonly source = new Source();
  private readonly reporting = new Set<number>();
  private mayClear = false;

  constructor(
    private readonly program: string,
    private readonly topology: Topology,
    private readonly random: Random,
    private readonly verify: number,
  ) {}

  /** Starts a worker, and resolves when it is at work. */
  async add(): Promise<void> {
    const life = { start: now(), end: Infinity };
    const number = this.history.lives.push(life) - 1;
    const seed = this.random.below(2 ** 32);
    const proxy = await RedisProxy.start(this.topology);
    const child = new Child<Worker>(this.program, this.methodsFor(number));
    this.members.push({ number, child, proxy });
    void child.exited.then((code) => {
      life.end = now();
      this.source.forget(number);
      if (code) this.fail(number, `the process crashed with code ${code}`);
    });
    void child.call('run', number, proxy.address, seed, this.verify);
    if (this.mayClear) void child.call('allowClears');
    await until(() => this.reporting.has(number), BOOT_MS);
  }

  /** Adds `clear` to what the workers do. Its loads would hide those of a fault that is being measured. */
  allowClears(): void {
    this.mayClear = true;
    for (const { child } of this.members) void child.call('allowClears');
  }

  async kill(member: Member): Promise<void> {
    this.members.splice(this.members.indexOf(member), 1);
    await member.child.kill();
    await member.proxy.stop();
  }

  /** Lets the workers finish what they have begun, and gives the history. */
  async finish(): Promise<Omit<History, 'faults'>> {
    const { entries, lives } = this.history;
    for (const { child } of this.members) void child.call('stop');
    for (const { number } of this.members) {
      await until(() => lives[number]!.end < Infinity, STOP_MS).catch(() =>
        this.fail(number, 'the process did not end'),
      );
    }
    return { lives, entries: entries.concat(this.source.writes) };
  }

  async killAll(): Promise<void> {
    await Promise.all([...this.members].map((member) => this.kill(member)));
  }

  methodsFor(instance: number) {
    return {
      read: (rows: number[]) => this.source.read(rows),
      beginWrite: (method: Write['method'], rows: number[], inTransaction: boolean) =>
        this.source.beginWrite(instance, method, rows, inTransaction),
      endWrite: (id: number, end: number, propagated: boolean) => {
        this.operations++;
        this.source.endWrite(id, end, propagated);
      },
      record: (entries: Entry[]) => {
        this.reporting.add(instance);
        for (const entry of entries) {
          this.history.entries.push(entry);
          if (entry.type === 'read') this.operations++;
        }
      },
    };
  }

  private fail(instance: number, message: string): void {
    this.history.entries.push({ type: 'failure', instance, at: now(), message });
  }
}
