import { LUA_TOKEN, script, type Script } from '../connection/script.js';
import { LONGEST_EXPIRY_MS, NOT_EXPIRED, OFFSETS } from '../entries/entry-format.js';
import { GENERATION_MS, LEASE_MS } from '../entries/lease-scripts.js';
import { FLOOR_MEMBER, LEDGER_LUA } from '../entries/tag-ledger.js';

const INSTANCE_TTL_MS = 3000;

const HEAD_HELPERS = `${LEDGER_LUA}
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
`;

/**
 * The heartbeat. Keys: head, ledger, instances, sweep, overflow. Creates the head if need be, tidies the ledger, counts
 * the caller as an instance, and sends the bus's position down the caller's own channel. Replies with the head, the
 * number of instances, the time in microseconds, and 1 if a sweep is due.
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
 * If four more keys follow (head, ledger, sweep, overflow), it also stamps tags, starts an epoch for a `clear`, and
 * numbers and publishes the message. Replies with 1 or 0 for each change to a key, and then with the head.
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
