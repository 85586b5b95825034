import { resolve } from 'node:path';
import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { Child, now } from '../support/peer.js';
import type { RedisAddress } from '../support/redis-address.js';
import { until } from '../support/until.js';
import type { Caller } from './caller.js';

/** Processes that share a cache, and the loads that they have made. */
export class Callers {
  readonly children: Child<Caller>[];
  private loadTimes: number[] = [];

  constructor(count: number, program = resolve('build/test/processes/caller.js')) {
    const observer = { loadBegan: (at: number) => void this.loadTimes.push(at) };
    this.children = Array.from({ length: count }, () => new Child(program, observer));
  }

  async boot(address: RedisAddress, options: CacheGuardModuleOptions): Promise<void> {
    await Promise.all(this.children.map((child) => child.call('boot', address, options)));
  }

  /** Every process asks for one cold key, `callers` times at once. */
  async stampede(key: string, callers: number, loadMs: number) {
    this.loadTimes = [];
    const beganAt = now();
    const outcomes = await Promise.all(this.children.map((child) => child.call('read', key, callers, loadMs)));
    return { ...this.sumUp(outcomes), lastAnswerMs: Math.max(...outcomes.map((each) => each.endedAt)) - beganAt };
  }

  /** The first process begins a load and is killed, while the others wait for it. */
  async killLeaseHolder(key: string, loadMs: number) {
    this.loadTimes = [];
    const holder = this.children.shift()!;
    void holder.call('read', key, 1, 600_000);
    await until(() => this.loadTimes.length > 0);
    const waiting = Promise.all(this.children.map((child) => child.call('read', key, 100, loadMs)));
    const killedAt = now();
    await holder.kill();
    return { ...this.sumUp(await waiting), takeoverMs: this.loadTimes[1]! - killedAt };
  }

  async stop(): Promise<void> {
    await Promise.all(this.children.map((child) => child.kill()));
  }

  private sumUp(outcomes: { answers: number; loadedBy: number[] }[]) {
    return {
      loads: this.loadTimes.length,
      answers: outcomes.reduce((sum, each) => sum + each.answers, 0),
      distinctAnswers: new Set(outcomes.flatMap((each) => each.loadedBy)).size,
    };
  }
}
