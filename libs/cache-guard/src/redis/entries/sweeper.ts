import type { Router, Shard } from '../connection/router.js';
import { SWEEP, SWEEP_TURN } from '../namespace-scripts.js';
import type { Namespace } from '../namespace.js';

const PAGE_SIZE = 500;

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

  private async sweepShard({ ready: connection }: Shard): Promise<boolean> {
    const { namespace } = this;
    for (let cursor = '0', keys; connection && (await this.takeTurn(''));) {
      const scan = [cursor, 'MATCH', namespace.keys.entryPattern, 'COUNT', PAGE_SIZE];
      [cursor, keys] = await connection.send<[string, string[]]>('scan', scan);
      const items = keys.map((key) => ({ keys: [key], fields: namespace.epoch }));
      await connection.runBatch(SWEEP, items);
      if (connection.trouble) break;
      if (cursor === '0') return true;
    }
    return false;
  }

  private async takeTurn(finished: string): Promise<string | null | undefined> {
    const { keys, instance } = this.namespace;
    const call = { keys: [keys.sweep, `${keys.sweep}:l`], args: [instance, finished] };
    return this.router.useHead((connection) => connection.run(SWEEP_TURN, call) as Promise<string | null>);
  }
}
