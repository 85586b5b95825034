import { LONGEST_EXPIRY_MS, NOT_EXPIRED, OFFSETS } from './entries/entry-format.js';
import { GENERATION_MS, LEASE_MS } from './entries/lease-scripts.js';
import { batchScript, forReads, LUA_TOKEN, script, type Script } from './connection/script.js';

/** The most tag records that a namespace keeps. */
const MOST_TAG_RECORDS = 250_000;
/** How much longer than the longest-lived tagged entry a record is kept: a load notes the stamp before it runs. */
const RECORD_MARGIN_MS = 60_000;
const INSTANCE_TTL_MS = 3000;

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

// The ledger is one sorted set of the tags that were invalidated, by stamp. It is complete above its floor; an entry
// whose stamp is below is invalid. Pruning raises the floor, and a ledger that was evicted begins again at the head's
// stamp, so neither can revive an entry. Stamps only grow; they follow Redis's clock just so that age can be told.
const HEAD_HELPERS = `${OVERFLOW_HELPERS}
local function readHead(key, ledger, token, now)
  force(key)
  local epoch, sequence, stamp, longest = string.match(try('GET', key) or '', '^1 (${LUA_TOKEN}) (%d+) (%d+) (%d+)$')
  if epoch and math.max(#sequence, #stamp, #longest) <= 16 then
    return { epoch = epoch, sequence = tonumber(sequence), stamp = tonumber(stamp), longest = tonumber(longest) }
  end
  redis.call('UNLINK', ledger)
  return { epoch = token, sequence = 0, stamp = now, longest = 0, changed = true }
end
local function headText(head)
  return table.concat({ '1', head.epoch, whole(head.sequence), whole(head.stamp), whole(head.longest) }, ' ')
end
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
 * The heartbeat. Keys: head, ledger, instances, sweep, overflow. Creates the head if need be, tidies the ledger, counts the caller as
 * an instance, and sends the bus's position down the caller's own channel. Replies with the head, the number of
 * instances, the time in microseconds, and 1 if a sweep is due.
 */
export const BEAT: Script = script(
  'Beat',
  `${HEAD_HELPERS}
local instance, channel, token, longest = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local now = micros()
local head = readHead(KEYS[1], KEYS[2], token, now)
if head.changed or longest > head.longest then
  head.longest = math.max(head.longest, longest)
  redis.call('SET', KEYS[1], headText(head))
end
if hasFloor(KEYS[2]) then prune(KEYS[2], KEYS[5], head, now) end
if not try('ZREMRANGEBYSCORE', KEYS[3], '-inf', whole(now - ${INSTANCE_TTL_MS} * 1000)) then redis.call('DEL', KEYS[3]) end
redis.call('ZADD', KEYS[3], whole(now), instance)
redis.call('PEXPIRE', KEYS[3], ${INSTANCE_TTL_MS})
redis.call('PUBLISH', channel, '1 beat ' .. head.epoch .. ' ' .. whole(head.sequence) .. ' ' .. token)
return { headText(head), redis.call('ZCARD', KEYS[3]), whole(now), redis.call('EXISTS', KEYS[4]) }`,
);

/**
 * Applies changes. ARGV[1] is the number of changes to keys; each has the three keys of an entry, and three arguments:
 *
 * - `delete`: removes the entry, its lease, and the generation that its variants depend on;
 * - `expire`, a time, a token: marks the entry and the generation as expired, and removes the lease;
 * - `grant`, a token, "g" or nothing: follows a `delete` or `check`, and gives a writer the lease, and with "g" a generation;
 * - `check`, a generation: a delete, after which `grant` refuses unless that generation still stood.
 *
 * If four more keys follow, the head, the ledger, the sweep and the overflow, it also stamps tags, starts an epoch for a `clear`, and numbers and
 * publishes the message. Replies with 1 or 0 for each change to a key, and then with the head.
 */
export const CHANGE: Script = script(
  'Change',
  `${HEAD_HELPERS}
local count, replies, intact = tonumber(ARGV[1]), {}, true
for i = 0, count - 1 do
  local entry, lease, generationKey = KEYS[i * 3 + 1], KEYS[i * 3 + 2], KEYS[i * 3 + 3]
  local action, first, second = ARGV[i * 3 + 2], ARGV[i * 3 + 3], ARGV[i * 3 + 4]
  if action == 'expire' then
    redis.call('DEL', lease)
    if try('GETRANGE', entry, ${OFFSETS.expiredAt}, ${OFFSETS.terms - 1}) == '${NOT_EXPIRED}' then
      redis.call('SETRANGE', entry, ${OFFSETS.expiredAt}, first)
    end
    local token = string.match(try('GET', generationKey) or '', '^${LUA_TOKEN}')
    if token then redis.call('SET', generationKey, token .. first .. second, 'KEEPTTL') end
  elseif action == 'grant' then
    if intact then
      redis.call('SET', lease, first, 'PX', ${LEASE_MS})
      if second == 'g' then redis.call('SET', generationKey, first .. '-', 'PX', ${GENERATION_MS}) end
    end
  else
    intact = action == 'delete' or try('GET', generationKey) == first
    redis.call('UNLINK', entry, lease, generationKey)
  end
  replies[i + 1] = intact and 1 or 0
end
if #KEYS == count * 3 then return replies end

local headKey, ledger, at = KEYS[count * 3 + 1], KEYS[count * 3 + 2], count * 3 + 2
local channel, message, token, clears, leastStamp = unpack(ARGV, at, at + 4)
local now = micros()
local head = readHead(headKey, ledger, token, now)
if clears == '1' then
  head.epoch = token
  redis.call('SET', KEYS[count * 3 + 3], token, 'PX', ${LONGEST_EXPIRY_MS})
end
if #ARGV > at + 4 then
  if not hasFloor(ledger) then redis.call('ZADD', ledger, whole(-head.stamp), '${FLOOR_MEMBER}') end
  head.stamp = math.max(head.stamp + 1, tonumber(leastStamp) + 1, now)
  local stamp = whole(head.stamp)
  for i = at + 5, #ARGV do redis.call('ZADD', ledger, stamp, '#' .. ARGV[i]) end
  prune(ledger, KEYS[count * 3 + 4], head, now)
end
head.sequence = head.sequence + 1
redis.call('SET', headKey, headText(head))
redis.call('PUBLISH', channel, '1 changes ' .. head.epoch .. ' ' .. whole(head.sequence) .. ' ' .. message)
replies[count + 1] = headText(head)
return replies`,
);

/**
 * Keys: head, ledger. Arguments: an epoch, a stamp and the most records to give. Replies with nothing if the head
 * still has that epoch and stamp. Otherwise with
 * the epoch, the stamp above which the reply is complete, the head's stamp, and the newer records, newest first.
 */
export const TAG_CHANGES: Script = forReads(
  script(
    'TagChanges',
    `local epoch, stamp = string.match(try('GET', KEYS[1]) or '', '^1 (${LUA_TOKEN}) %d+ (%d+) %d+$')
if not epoch or (epoch == ARGV[1] and stamp == ARGV[2]) then return false end
local floor = try('ZSCORE', KEYS[2], '${FLOOR_MEMBER}')
if not floor then return { epoch, stamp, stamp, {} } end
local from = math.max(0, -tonumber(floor), epoch == ARGV[1] and tonumber(ARGV[2]) or 0)
local records = redis.call('ZRANGE', KEYS[2], '+inf', '(' .. whole(from), 'BYSCORE', 'REV', 'LIMIT', 0, ARGV[3], 'WITHSCORES')
if #records == 2 * tonumber(ARGV[3]) then from = tonumber(records[#records]) end
return { epoch, whole(from), stamp, records }`,
  ),
);

/**
 * Keys: the overflow. Arguments: the ledger's floor, and members that the ledger lacks. Replies with the latest stamp
 * that each can have had.
 */
export const OVERFLOWN_STAMPS: Script = forReads(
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

/** Removes an entry of another epoch, or a generation record that would otherwise stay for years. */
export const SWEEP: Script = batchScript(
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
export const SWEEP_TURN: Script = script(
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

/** The common token bucket. Takes a token and replies 0; or the milliseconds until there is one; or -1 if Redis is full. */
export const TAKE_TOKEN: Script = forReads(
  batchScript(
    'TakeToken',
    ['key'],
    ['perSecond', 'burst'],
    `
  local perMicro, size = tonumber(perSecond) / 1000000, tonumber(burst)
  local left, at = string.match(try('GET', key) or '', '^1 (%d+%.%d+) (%d+)$')
  local tokens = left and math.min(size, tonumber(left) + math.max(0, now - tonumber(at)) * perMicro) or size
  if tokens < 1 then return math.ceil((1 - tokens) / perMicro / 1000) end
  local state = string.format('1 %.9f %.0f', tokens - 1, now)
  return try('SET', key, state, 'PX', whole(math.ceil(size / perMicro / 1000) + 1000)) and 0 or -1`,
    'local now = micros()',
  ),
);
