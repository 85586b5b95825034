import type { NamespaceVersion } from '../../core/model/dependencies.js';
import { withFoldedTags } from '../../core/model/tags.js';
import { messageOf } from '../../support/errors.js';
import { sendInChunks } from '../connection/chunks.js';
import type { Connection } from '../connection/connection.js';
import { forReads, LUA_TOKEN, script, type ScriptCall } from '../connection/script.js';
import type { Keyspace } from '../keyspace.js';

// The ledger is one sorted set of the tags that were invalidated, by stamp. It is complete above its floor; an entry
// whose stamp is below is invalid. Pruning raises the floor, and a ledger that was evicted begins again at the head's
// stamp, so neither can revive an entry. Stamps only grow; they follow Redis's clock just so that age can be told.

/** The most tag records that a namespace keeps. */
const MOST_TAG_RECORDS = 250_000;
/** How much longer than the longest-lived tagged entry a record is kept: a load notes the stamp before it runs. */
const RECORD_MARGIN_MS = 60_000;
/** The most tag records that an instance copies. */
const MOST_RECORDS = 50_000;
/** The most records that one update fetches, and the most while another is on its way with the same ones. */
const MOST_FETCHED = { alone: 5000, beside: 20 };

/** The member of the tag ledger whose score is minus the floor. Tags are members too, behind a "#". */
export const FLOOR_MEMBER = 'floor';

// Records that the ledger has no room for go into buckets, by a hash of their tag. A bucket holds the second of its
// latest stamp, so an entry below the floor is lost only once it shares a bucket with a later record. The string begins
// with the two stamps between which it is complete: release 0.2.0 raises the floor without it.
const OVERFLOW_HELPERS = `
local function bucketAt(member) return 32 + 5 * tonumber(string.sub(redis.sha1hex(member), 1, 5), 16) end
local function overflowSpan(key)
  local from, upTo = string.match(try('GETRANGE', key, 0, 31) or '', '^(${'%d'.repeat(16)})(${'%d'.repeat(16)})$')
  return tonumber(from), tonumber(upTo)
end
`;

/** The Lua functions that keep the ledger: `hasFloor` and `prune`. */
export const LEDGER_LUA = `${OVERFLOW_HELPERS}
local function hasFloor(ledger)
  if try('ZSCORE', ledger, '${FLOOR_MEMBER}') then return true end
  redis.call('UNLINK', ledger)
  return false
end
local function spill(ledger, overflow, floor)
  local before = -tonumber(redis.call('ZSCORE', ledger, '${FLOOR_MEMBER}'))
  local from, upTo = overflowSpan(overflow)
  if not from then redis.call('UNLINK', overflow) end
  local records = redis.call('ZRANGE', ledger, '(0', whole(floor), 'BYSCORE', 'WITHSCORES')
  for i = 1, #records, 2 do
    redis.call('SETRANGE', overflow, bucketAt(records[i]), struct.pack('>I5', math.ceil(records[i + 1] / 1000000)))
  end
  redis.call('SETRANGE', overflow, 0, string.format('%016.0f%016.0f', upTo == before and from or before, floor))
end
local function prune(ledger, overflow, head, now)
  local keepMs = head.longest + ${RECORD_MARGIN_MS}
  local old = redis.call('ZCOUNT', ledger, '(0', whole(math.max(0, now - keepMs * 1000)))
  local count = math.min(5000, math.max(old, redis.call('ZCARD', ledger) - 1 - ${MOST_TAG_RECORDS}))
  if count > 0 then
    local floor = tonumber(redis.call('ZRANGE', ledger, count, count, 'WITHSCORES')[2])
    if count > old or overflowSpan(overflow) then spill(ledger, overflow, floor) end
    if count > old then redis.call('PEXPIRE', overflow, whole(keepMs)) end
    redis.call('ZREMRANGEBYSCORE', ledger, '(0', whole(floor))
    redis.call('ZADD', ledger, whole(-floor), '${FLOOR_MEMBER}')
  end
  redis.call('PEXPIRE', ledger, whole(keepMs))
end
`;

/**
 * Gives nothing if the head still has the known epoch and stamp. Otherwise it gives the epoch, the stamp above which the
 * reply is complete, the head's stamp, and the newer records, newest first.
 */
export const TAG_CHANGES_LUA = `
local function tagChanges(head, ledger, knownEpoch, knownStamp, most)
  local epoch, stamp = string.match(try('GET', head) or '', '^1 (${LUA_TOKEN}) %d+ (%d+) %d+$')
  if not epoch or (epoch == knownEpoch and stamp == knownStamp) then return false end
  local floor = try('ZSCORE', ledger, '${FLOOR_MEMBER}')
  if not floor then return { epoch, stamp, stamp, {} } end
  local from = math.max(0, -tonumber(floor), epoch == knownEpoch and tonumber(knownStamp) or 0)
  local records = redis.call('ZRANGE', ledger, '+inf', '(' .. whole(from), 'BYSCORE', 'REV', 'LIMIT', 0, most, 'WITHSCORES')
  if #records == 2 * tonumber(most) then from = tonumber(records[#records]) end
  return { epoch, whole(from), stamp, records }
end`;

const TAG_CHANGES = forReads(
  script('TagChanges', `${TAG_CHANGES_LUA}\nreturn tagChanges(KEYS[1], KEYS[2], unpack(ARGV))`),
);

/**
 * Keys: the overflow. Arguments: the ledger's floor, and members that the ledger lacks. Replies with the latest stamp
 * that each can have had.
 */
const OVERFLOWN_STAMPS = forReads(
  script(
    'OverflownStamps',
    `${OVERFLOW_HELPERS}
local floor, from, upTo = tonumber(ARGV[1]), overflowSpan(KEYS[1])
local stamps = {}
for i = 2, #ARGV do
  local stamp = floor
  if upTo and upTo >= floor then
    local at = bucketAt(ARGV[i])
    local bucket = redis.call('GETRANGE', KEYS[1], at, at + 4)
    stamp = math.min(floor, math.max(from, #bucket == 5 and struct.unpack('>I5', bucket) * 1000000 or 0))
  end
  stamps[i - 1] = whole(stamp)
end
return stamps`,
  ),
);

/** When a tag was last invalidated. Where the ledger's record may have gone, it is the latest that this can have been. */
interface TagStamp {
  readonly stamp: number;
  readonly isRecorded: boolean;
}

type Changes = [epoch: string, from: string, upTo: string, records: string[]];

/**
 * A copy of the newest part of the tag ledger, so that a tagged entry can be checked with no second round trip.
 * Reads bring it up to date as they go. It belongs to one connection, since another primary may have another ledger.
 */
export class TagMirror {
  /** The stamp of each tag's last invalidation, oldest first. */
  private readonly stamps = new Map<string, number>();
  private epoch = '';
  /** It holds every record with a stamp above `from`, up to `upTo`. */
  private from = 0;
  private upTo = 0;
  private updates = 0;

  constructor(
    private readonly connection: Connection,
    private readonly keys: Keyspace,
  ) {}

  /** Fetches the records that it lacks. `run` may have another script do that on its way. */
  async update(run = (call: ScriptCall): Promise<unknown> => this.connection.run(TAG_CHANGES, call)): Promise<void> {
    const isAlone = this.updates++ === 0;
    const args = [this.epoch, this.upTo, isAlone ? MOST_FETCHED.alone : MOST_FETCHED.beside];
    const updating = run({ keys: [this.keys.head, this.keys.tags], args });
    const changes = (await updating.finally(() => this.updates--)) as Changes | null;
    if (changes && (isAlone || this.follows(changes))) this.apply(changes);
  }

  /** Whether it has every record up to this version. */
  reaches(version: NamespaceVersion): boolean {
    return version.epoch === this.epoch && version.stamp <= this.upTo;
  }

  /** Whether none of the tags was invalidated between `stamp` and `version`; `undefined` if it cannot tell. */
  areUntouched(tags: readonly string[], stamp: number, version: NamespaceVersion): boolean | undefined {
    if (tags.length === 0 || stamp >= version.stamp) return true;
    if (stamp < this.from || !this.reaches(version)) return undefined;
    return tags.every((tag) => (this.stamps.get(tag) ?? 0) <= stamp);
  }

  /** Asks when each tag may last have been invalidated. Stamps up to `oldest` need not be told apart. */
  async fetch(tags: readonly string[], oldest = 0): Promise<Map<string, TagStamp>> {
    const stamps = await sendInChunks(tags, (some) => this.fetchSome(some, oldest));
    return new Map(tags.map((tag, index) => [tag, stamps[index]!]));
  }

  private async fetchSome(tags: readonly string[], oldest: number): Promise<TagStamp[]> {
    const { connection, keys } = this;
    const members = tags.map((tag) => `#${tag}`);
    const reading = connection.read<(string | null)[]>('zmscore', [keys.tags, FLOOR_MEMBER, ...members]);
    const [floorScore, ...scores] = await reading.catch(unlessWrongType);
    // With no ledger, any tag may have been invalidated just now.
    const floor = floorScore ? -Number(floorScore) : Infinity;
    const call = { keys: [keys.overflow], args: [floor, ...members] };
    const bounds = floorScore && floor > oldest ? ((await connection.run(OVERFLOWN_STAMPS, call)) as string[]) : [];
    return tags.map((_, index) => {
      const [recorded, bound] = [Number(scores[index] ?? 0), Number(bounds[index] ?? floor)];
      return { stamp: Math.max(recorded, bound), isRecorded: recorded >= bound };
    });
  }

  /** Whether the changes begin where it ends. */
  private follows([epoch, from]: Changes): boolean {
    return epoch === this.epoch && Number(from) <= this.upTo;
  }

  private apply(changes: Changes): void {
    const [epoch, from, upTo, records] = changes;
    if (!this.follows(changes)) {
      this.stamps.clear();
      this.epoch = epoch;
      this.from = Number(from);
    } else if (Number(upTo) <= this.upTo) {
      return;
    }
    this.upTo = Number(upTo);
    for (let at = records.length - 2; at >= 0; at -= 2) {
      const tag = records[at]!.slice(1);
      // Releases up to 0.2.0 record a tag only as it was written.
      for (const spelling of withFoldedTags([tag])) {
        this.stamps.delete(spelling);
        this.stamps.set(spelling, Number(records[at + 1]));
      }
    }
    if (this.stamps.size > MOST_RECORDS) this.forgetOlderHalf();
  }

  private forgetOlderHalf(): void {
    for (const [tag, stamp] of this.stamps) {
      if (this.stamps.size <= MOST_RECORDS / 2) return;
      this.stamps.delete(tag);
      this.from = Math.max(this.from, stamp);
    }
  }
}

function unlessWrongType(error: unknown): (string | null)[] {
  if (messageOf(error).startsWith('WRONGTYPE')) return [];
  throw error;
}
