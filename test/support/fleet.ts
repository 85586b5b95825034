import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, it } from '@jest/globals';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { startInstance, type Instance, type InstanceOptions } from './instance.js';
import { RedisProxy } from './proxy.js';
import type { Topology } from './topologies.js';

const SCENARIO_TIMEOUT_MS = 90_000;

/** The instances of one test. They share a namespace of their own, and are closed when the test ends. */
export class Fleet {
  readonly namespace = `test-${randomUUID().slice(0, 8)}`;
  private readonly cleanups: (() => unknown)[] = [];

  constructor(private readonly redis: Topology | undefined) {}

  get hasRedis(): boolean {
    return this.redis !== undefined;
  }

  get topology(): Topology {
    if (!this.redis) throw new Error('This test needs Redis');
    return this.redis;
  }

  /** The first server: the only one, or the first primary. */
  get server(): RedisProcess {
    return this.topology.servers[0]!;
  }

  async start(options: InstanceOptions = {}): Promise<Instance> {
    const address = 'redis' in options ? undefined : this.redis?.address;
    const starting = startInstance({ namespace: this.namespace, address, ...options });
    // The test may fail and end while this instance is still starting.
    this.atEnd(async () => (await starting.catch(() => undefined))?.close());
    return starting;
  }

  /** Two instances. Without Redis they are the same one, so that one test fits every topology. */
  async pair(options: InstanceOptions = {}): Promise<[Instance, Instance]> {
    const first = await this.start(options);
    return [first, this.redis ? await this.start(options) : first];
  }

  /** Three instances, or without Redis the same one. */
  async trio(options: InstanceOptions = {}): Promise<[Instance, Instance, Instance]> {
    const [first, second] = await this.pair(options);
    return [first, second, this.redis ? await this.start(options) : first];
  }

  async proxy(): Promise<RedisProxy> {
    const proxy = await RedisProxy.start(this.topology);
    this.atEnd(() => proxy.stop());
    return proxy;
  }

  /** An instance that reaches Redis through a proxy of its own. */
  async startProxied(options: InstanceOptions = {}): Promise<Instance & { proxy: RedisProxy }> {
    const proxy = await this.proxy();
    return { ...(await this.start({ address: proxy.address, ...options })), proxy };
  }

  /** Every key of this namespace in Redis. */
  async keys(): Promise<string[]> {
    // One pass covers them all. Not KEYS, because a test checks that nobody has run it.
    const scans = await this.topology.onPrimaries('SCAN', 0, 'MATCH', `*${this.namespace}*`, 'COUNT', 1_000_000);
    return scans.flatMap(([, keys]) => keys).sort();
  }

  atEnd(cleanup: () => unknown): void {
    this.cleanups.unshift(cleanup);
  }

  async run(body: (fleet: Fleet) => Promise<void>): Promise<void> {
    try {
      await body(this);
    } finally {
      for (const cleanup of this.cleanups) await cleanup();
    }
  }
}

/** Declares a test that gets a fleet. Such tests mostly wait, so several run at once. */
export type Scenario = (name: string, body: (fleet: Fleet) => Promise<void>) => void;

/** Scenarios that each get a Redis of their own, to do with as they like. `concurrent` is as for a shared one. */
export function withOwnRedis(start: () => Promise<Topology>, { concurrent = true } = {}): Scenario {
  const test = concurrent ? it.concurrent : it;
  return (name, body) => {
    const run = async (): Promise<void> => {
      const topology = await start();
      await new Fleet(topology).run(body).finally(() => topology.stop());
    };
    test(name, run, SCENARIO_TIMEOUT_MS);
  };
}

/** Scenarios that share one Redis, or have none. With `concurrent: false` they run one at a time. */
export function withSharedRedis(start?: () => Promise<Topology>, { concurrent = true } = {}): Scenario {
  let topology: Topology | undefined;
  beforeAll(async () => void (topology = await start?.()), SCENARIO_TIMEOUT_MS);
  afterAll(async () => topology?.stop());
  const test = concurrent ? it.concurrent : it;
  return (name, body) => test(name, () => new Fleet(topology).run(body), SCENARIO_TIMEOUT_MS);
}
