import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from './redis-address.js';
import { slotOwners } from './shards.js';
import type { Topology } from './topologies.js';

/** A Cluster slot on its way to another primary, by the steps of `redis-cli --cluster reshard`. */
export class SlotMove {
  private constructor(
    private readonly topology: Topology,
    readonly slot: number,
    readonly from: RedisProcess,
    readonly to: RedisProcess,
  ) {}

  /** Marks the slot as migrating, by default to the first other primary. No key has moved yet. */
  static async begin(topology: Topology, slot: number, target?: RedisProcess): Promise<SlotMove> {
    const from = (await slotOwners(topology))(slot);
    const to = target ?? (await topology.primaries()).find((primary) => primary !== from)!;
    await command(to, 'CLUSTER', 'SETSLOT', slot, 'IMPORTING', await command(from, 'CLUSTER', 'MYID'));
    await command(from, 'CLUSTER', 'SETSLOT', slot, 'MIGRATING', await command(to, 'CLUSTER', 'MYID'));
    return new SlotMove(topology, slot, from, to);
  }

  /** The slot's keys on one of the two nodes. */
  keysOn(node: RedisProcess, most = 100_000): Promise<string[]> {
    return command(node, 'CLUSTER', 'GETKEYSINSLOT', this.slot, most);
  }

  /** Moves these keys. It rejects with BUSYKEY if the target has one of them too. */
  async migrate(keys: string[]): Promise<void> {
    await command(this.from, 'MIGRATE', '127.0.0.1', this.to.port, '', 0, 10_000, 'KEYS', ...keys);
  }

  /** Moves the remaining keys, `keysAtOnce` every `everyMs`, and hands the slot over. */
  async finish({ keysAtOnce = 100, everyMs = 0 } = {}): Promise<void> {
    for (let keys; (keys = await this.keysOn(this.from, keysAtOnce)).length > 0; await sleep(everyMs)) {
      await this.migrate(keys);
    }
    const id = await command(this.to, 'CLUSTER', 'MYID');
    for (const node of new Set([this.to, this.from, ...(await this.topology.primaries())])) {
      await command(node, 'CLUSTER', 'SETSLOT', this.slot, 'NODE', id);
    }
  }
}
