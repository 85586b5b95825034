import { sendInChunks } from './connection/chunks.js';
import type { Router } from './connection/router.js';
import { forReads, script, type Script } from './connection/script.js';

const MOST_RECORDS = 100_000;
/** A load that began within the lag asks when it has ended, which may be long after. */
const KEPT_MS = 600_000;

// The records that do not fit count as one for every entry, which is what '*' names.
const NOTE = script(
  'NoteLag',
  `
local key, lag, now, noted = KEYS[1], tonumber(ARGV[1]), math.ceil(micros() / 1000), {}
try('ZREMRANGEBYSCORE', key, '-inf', whole(now - lag - ${KEPT_MS}))
for i = 2, #ARGV do noted[i - 1] = try('ZADD', key, 'GT', whole(now), ARGV[i]) or 0 end
local excess = (try('ZCARD', key) or 0) - ${MOST_RECORDS}
if excess > 0 then
  local last = redis.call('ZRANGE', key, excess, excess, 'WITHSCORES')
  redis.call('ZREMRANGEBYRANK', key, 0, excess)
  try('ZADD', key, 'GT', last[2], '*')
end
redis.call('PEXPIRE', key, whole(lag + ${KEPT_MS}))
return noted`,
);

const READ = forReads(
  script(
    'ReadLag',
    `
local lag, now, left = tonumber(ARGV[1]), math.floor(micros() / 1000), {}
for i = 2, #ARGV do left[i - 1] = (tonumber(try('ZSCORE', KEYS[1], ARGV[i]) or 0)) + lag - now end
return left`,
  ),
);

/**
 * For `replicaLag`: when each recent change was made, as a sorted set on Redis's clock. The reader adds the lag, since
 * the command, which also writes here, does not know it.
 */
export class LagLedger {
  constructor(
    private readonly key: string,
    private readonly router: Router,
  ) {}

  /** Records a change now, for readers whose lag is at most `lagMs`. `false` if Redis has not confirmed it. */
  async note(names: readonly string[], lagMs: number): Promise<boolean> {
    const replies = await this.run(NOTE, names, lagMs);
    return names.every((_, at) => replies[at] !== undefined);
  }

  /** The milliseconds of `lagMs` that are left for each name, which are negative once the time has passed. */
  read(names: readonly string[], lagMs: number): Promise<(number | undefined)[]> {
    return this.run(READ, names, lagMs);
  }

  /** Each script replies with a number for each name. */
  private run(lua: Script, names: readonly string[], lagMs: number): Promise<(number | undefined)[]> {
    return sendInChunks(names, async (some) => {
      const call = { keys: [this.key], args: [Math.ceil(lagMs), ...some] };
      return (await this.router.useHead((head) => head.run(lua, call) as Promise<number[]>)) ?? [];
    });
  }
}
