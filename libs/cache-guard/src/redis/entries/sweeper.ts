import { type Router, type Shard, scanShard } from '../connection/router.js';
import { SWEEP, SWEEP_TURN } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';

/**
 * Frees the memory of the entries that a `clear` has made invalid, in the background and a little at a time. Redis
 * notes that a sweep is due, so if this one stops, the next instance whose heartbeat sees that takes over.
 */
export class Sweeper {
  private isRunning = false;

  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
  ) {}

  /** Sweeps until none is due, unless another instance is at it. */
  async sweep(): Promise<void> {
    if (this.isRunning || !this.router.isWhole) return;
    this.isRunning = true;
    let epoch = await this.takeTurn('');
    while (epoch && (await this.sweepShards())) epoch = await this.takeTurn(epoch);
    this.isRunning = false;
  }

  private async sweepShards(): Promise<boolean> {
    for (const shard of this.router.shards) if (!(await this.sweepShard(shard).catch(() => false))) return false;
    return true;
  }

  private async sweepShard(shard: Shard): Promise<boolean> {
    const { namespace } = this;
    const connection = shard.ready;
    for await (const keys of scanShard(shard, namespace.keys.entryPattern)) {
      const items = keys.map((key) => ({ keys: [key], fields: namespace.epoch }));
      await connection!.runBatch(SWEEP, items);
      if (connection!.trouble || !(await this.takeTurn(''))) return false;
    }
    return true;
  }

  private async takeTurn(finished: string): Promise<string | null | undefined> {
    const { keys, instance } = this.namespace;
    const call = { keys: [keys.sweep, `${keys.sweep}:l`], args: [instance, finished] };
    return this.router.useHead((connection) => connection.run(SWEEP_TURN, call) as Promise<string | null>);
  }
}
