import type { Connection } from '../connection/connection.js';
import type { Router, Shard } from '../connection/router.js';
import { script, type Script } from '../connection/script.js';
import type { Namespace } from '../namespace.js';

const WATERMARK_MS = 24 * 3600 * 1000;
/** How long the right to replay outlives an instance that dies with it. */
const TURN_MS = 1000;
/** A shard with a single slot needs 16,384 tries on average. */
const MOST_TRIES = 200_000;

// Keys: the turn, and some watermarks. Arguments: the instance, what to do with the turn, and a serial for each mark.
const EXCHANGE: Script = script(
  'Watermarks',
  `local holder = ARGV[2] ~= '' and try('GET', KEYS[1])
local replies = { (not holder or holder == ARGV[1] or redis.call('PTTL', KEYS[1]) < 0) and 1 or 0 }
if replies[1] == 1 and ARGV[2] == 'take' then try('SET', KEYS[1], ARGV[1], 'PX', ${TURN_MS}) end
if replies[1] == 1 and ARGV[2] == 'leave' then redis.call('DEL', KEYS[1]) end
for i = 2, #KEYS do
  replies[i] = tonumber(string.match(try('GET', KEYS[i]) or '', '^%d+$') or 0)
  if tonumber(ARGV[i + 1]) > replies[i] then
    try('SET', KEYS[i], ARGV[i + 1], 'PX', ${WATERMARK_MS})
    replies[i] = tonumber(ARGV[i + 1])
  end
end
return replies`,
);

/** For each sender, the serial up to which a shard has applied its announcements. */
export type Serials = Map<string, number>;

/**
 * Keeps on each shard how far it has applied each instance's changes. A replica gets a watermark after those changes,
 * so once it is promoted its watermarks say what it may lack.
 */
export class Watermarks {
  constructor(
    private readonly namespace: Namespace,
    private readonly router: Router,
  ) {}

  /**
   * Raises the shard's watermarks to `serials`, and `serials` to the shard's. With `turn` it takes or leaves the right
   * to replay to this shard, and resolves to whether that was free.
   */
  async exchange(shard: Shard, connection: Connection, serials: Serials, turn?: 'take' | 'leave'): Promise<boolean> {
    const prefix = this.prefixOf(shard);
    if (prefix === undefined) return true;
    const senders = [...serials.keys()];
    const [isFree, ...marks] = (await connection.run(EXCHANGE, {
      keys: [`${prefix}:replay`, ...senders.map((sender) => `${prefix}:${sender}`)],
      args: [this.namespace.instance, turn ?? '', ...serials.values()],
    })) as number[];
    senders.forEach((sender, index) => serials.set(sender, marks[index]!));
    return isFree === 1;
  }

  /** The start of the shard's own keys. */
  prefixOf(shard: Shard): string | undefined {
    // Behind one address, a watermark would vouch for shards that it is not on.
    if (this.router.isSharded && !shard.address) return undefined;
    for (let number = 0; number < MOST_TRIES; number++) {
      const prefix = this.namespace.keys.shard(number);
      if (this.router.shardOf(prefix) === shard) return prefix;
    }
    return undefined;
  }
}
