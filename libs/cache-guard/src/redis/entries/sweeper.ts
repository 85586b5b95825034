import { type Router, type Shard, scanShard } from '../connection/router.js';
import { batchScript, LUA_TOKEN, script } from '../connection/script.js';
import type { Namespace } from '../namespace.js';
import { LONGEST_EXPIRY_MS, OFFSETS } from './entry-format.js';
import { LEASE_MS } from './lease-scripts.js';

/** Removes an entry of another epoch, or a generation record that would otherwise stay for years. */
const SWEEP = batchScript(
  'Sweep',
  ['key'],
  ['epoch'],
  `
  local found = string.match(try('GETRANGE', key, 0, ${OFFSETS.terms}) or '', '^1${LUA_TOKEN}(${LUA_TOKEN})%d+ $')
  local left = not found and redis.call('PTTL', key)
  if found == epoch or (left and left >= 0 and left < ${LONGEST_EXPIRY_MS / 2}) then return 0 end
  return redis.call('UNLINK', key)`,
);

/**
 * Keys: the sweep and its lock. Takes or renews the lock for the instance in ARGV[1], and replies with the epoch whose
 * `clear` is still to be swept; with nothing if there is none, or another instance is at it. ARGV[2] is an epoch that
 * the caller has finished.
 */
const SWEEP_TURN = script(
  'SweepTurn',
  `local due, holder = try('GET', KEYS[1]), try('GET', KEYS[2])
if holder and holder ~= ARGV[1] and redis.call('PTTL', KEYS[2]) >= 0 then return false end
redis.call('DEL', KEYS[2])
if not due or due == ARGV[2] then
  redis.call('DEL', KEYS[1])
  return false
end
try('SET', KEYS[2], ARGV[1], 'PX', ${LEASE_MS})
return due`,
);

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
