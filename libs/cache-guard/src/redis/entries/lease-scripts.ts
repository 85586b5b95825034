import { batchScript, forReads, LUA_TOKEN, script, type Script } from '../connection/script.js';
import { TOKEN_LENGTH } from '../keyspace.js';
import { OFFSETS, STAMP_LENGTH } from './entry-format.js';
import { TAG_CHANGES_LUA } from './tag-ledger.js';

/** How long a lease outlives its last renewal, and so the most that a dead holder costs. */
export const LEASE_MS = 2500;
/** How long a generation record outlives the last renewal of a load or the start of a write that relies on it. */
export const GENERATION_MS = 60_000;

// A lease says who loads: it is its holder's token, with "!" behind it once somebody waits. A key's generation record
// says whether the result may be stored: any write to the key removes or changes it. It outlasts the lease, so a load
// that blocks its event loop and misses its renewals can still store.
//
// A record that a claim had to create ends in "-" until anybody else relies on it, and so can go with the lease.
// Otherwise it lives as long as the entries that depend on it. Both keys share their entry's Cluster slot.
const LEASE_HELPERS = `
local function holder(lease)
  local held = try('GET', lease) or ''
  return string.sub(held, 1, ${TOKEN_LENGTH}), #held > ${TOKEN_LENGTH}
end
local function entryIdOf(key)
  local start = try('GETRANGE', key, 0, ${OFFSETS.epoch - 1}) or ''
  return start ~= '' and string.match(start, '^1(${LUA_TOKEN})')
end
local function outlive(key, ms)
  local left = redis.call('PTTL', key)
  if left >= 0 and left < ms then redis.call('PEXPIRE', key, whole(ms)) end
end
local function generationOf(key, token, marked, ms, generation)
  if not generation and try('SET', key, marked, 'NX', 'PX', ms) then return token end
  generation = generation or try('GET', key) or ''
  if not string.find(generation, '^${LUA_TOKEN}[%w_-]*$') then return try('SET', key, marked, 'PX', ms) and token end
  if #generation == ${TOKEN_LENGTH + 1} then
    generation = string.sub(generation, 1, -2)
    if not try('SET', key, generation, 'KEEPTTL') then return false end
  end
  outlive(key, tonumber(ms))
  return generation
end
`;

/** What {@link CLAIM} says of an entry, where it gives neither a generation nor the time left of another's lease. */
export const CLAIMED = { redisIsFull: -1, otherEntry: 0, granted: 1 } as const;

/**
 * Claims the lease of each entry that is missing or is to be replaced. The keys are the entries, then their leases and
 * then their generation records. The arguments are a token for all of them and, unless every claim is plain, for each
 * the id that it replaces and "f" to force it. The keys and arguments of the tag mirror's update may follow.
 *
 * Replies with the answers, and that update. An answer is one of {@link CLAIMED}; or the key's generation, where the
 * lease is granted and that is not the token; or the milliseconds, 2 or more, left of another's lease.
 */
export const CLAIM: Script = forReads(
  script(
    'Claim',
    `${TAG_CHANGES_LUA}
local count = math.floor(#KEYS / 3)
local changes = ARGV[3] and tagChanges(KEYS[3 * count + 1], KEYS[3 * count + 2], ARGV[3], ARGV[4], ARGV[5])
local present = redis.call('EXISTS', unpack(KEYS, 1, count))
if present == count and ARGV[2] == '' then return { {}, changes } end
${LEASE_HELPERS}
local token, marked = ARGV[1], ARGV[1] .. '-'
local function claim(key, lease, generationKey, replaces, force)
  local id = present > 0 and entryIdOf(key)
  if id and id ~= replaces then return ${CLAIMED.otherEntry} end
  if not try('SET', lease, token, 'NX', 'PX', '${LEASE_MS}') then
    local held, awaited = holder(lease)
    local left = redis.call('PTTL', lease)
    if not string.find(held, '^${LUA_TOKEN}') or left < 0 or left > ${LEASE_MS} then
      if not try('SET', lease, token, 'PX', '${LEASE_MS}') then return ${CLAIMED.redisIsFull} end
    elseif force ~= 'f' then
      if not awaited then try('APPEND', lease, '!') end
      return left + 2
    end
  end
  local generation = generationOf(generationKey, token, marked, '${GENERATION_MS}')
  return generation == token and ${CLAIMED.granted} or generation or ${CLAIMED.redisIsFull}
end
local answers, fields = {}, string.gmatch(ARGV[2], '([^ ;]*) ([^ ;]*);')
for i = 1, count do answers[i] = claim(KEYS[i], KEYS[count + i], KEYS[2 * count + i], fields()) end
return { answers, changes }`,
  ),
);

/** Extends a load's generation, and its lease if that is still the caller's. Replies 1 if somebody waits for it. */
export const RENEW: Script = batchScript(
  'Renew',
  ['lease', 'generationKey'],
  ['token'],
  `
  outlive(generationKey, ${GENERATION_MS})
  local held, awaited = holder(lease)
  if held ~= token then return 0 end
  redis.call('PEXPIRE', lease, ${LEASE_MS})
  return awaited and 1 or 0`,
  LEASE_HELPERS,
);

/** The flags in the replies of {@link FINISH}. */
export const FINISHED = { stood: 1, awaited: 2 } as const;

/**
 * Ends leases. Its keys are those of {@link CLAIM}, and its arguments are the fields, a deadline, and each entry's text.
 *
 * An entry's first field is `ms`. Unless the key was written since the claim, the script stores the text for that long,
 * or with 0 removes the entry, or with no `ms` leaves it alone. The other fields are left out where the entry before
 * has the same:
 *
 * - The token, the generation and the id that the claim replaces. A small `set` of a plain entry has no generation, and
 *   is fenced by its lease alone. A load that does not hold the lease, since it was forced or its lease lapsed, gives
 *   way to whoever has filled the entry meanwhile.
 * - "l" for a late store, which leaves the lease to the later load that holds it.
 * - `stampAt`, for an entry that gets the head's epoch, and unless it is 0, the head's stamp at that offset.
 *
 * A `set` sends its store right behind the change that grants its lease, with the head as the last key, and a deadline.
 * Past that the script does nothing: the sender may have given up, and a later invalidation may have come first.
 *
 * Each command in a script is dear, so one reads all leases and records, and one removes them. `changed` holds what
 * has become of those in between, since a key may come twice.
 */
export const FINISH: Script = script(
  'Finish',
  `${LEASE_HELPERS}
local count = math.floor(#KEYS / 3)
local found = redis.call('MGET', unpack(KEYS, count + 1))
local epoch, stamp
if ARGV[2] ~= '' then
  epoch, stamp = string.match(found[#found] or '', '^1 (${LUA_TOKEN}) %d+ (%d+) %d+$')
  if not epoch or micros() / 1000 > tonumber(ARGV[2]) then return {} end
end

local changed, removals, full = {}, {}, false
local function current(at)
  local value = changed[KEYS[count + at]]
  if value == nil then return found[at] end
  return value
end
local function remove(key)
  changed[key] = false
  removals[#removals + 1] = key
end
local function put(key, text, ms)
  if not full then full = not try('SET', key, text, 'PX', ms) end
  if full then redis.call('DEL', key) end
  return not full
end

local token, generation, replaces, late, stampAt, marked
local function isFencedOut(key, isHolder, record)
  if generation == '' then return not isHolder end
  if record ~= marked and record ~= generation then return true end
  return not isHolder and (entryIdOf(key) or replaces) ~= replaces
end
local function finish(i, ms)
  local key, lease, generationKey = KEYS[i], KEYS[count + i], KEYS[2 * count + i]
  local held, record = current(i) or '', current(count + i)
  local isHolder = held == token or string.sub(held, 1, ${TOKEN_LENGTH}) == token
  local stands, stored = true, false
  if isFencedOut(key, isHolder, record) then stands = false end
  if stands and ms == '0' then redis.call('DEL', key) elseif stands and ms ~= '' then stored = put(key, ARGV[i + 2], ms) end
  if stored and stampAt ~= '' then
    redis.call('SETRANGE', key, '${OFFSETS.epoch}', epoch)
    if stampAt ~= '0' then redis.call('SETRANGE', key, stampAt, string.format('%0${STAMP_LENGTH}.0f', stamp)) end
  end

  local isVariant = string.byte(key, -1) ~= ${'}'.charCodeAt(0)}
  if record ~= marked then
    if stored and isVariant then outlive(generationKey, tonumber(ms)) end
  elseif stored and isVariant then
    changed[generationKey] = put(generationKey, generation, ms) and generation
  else
    remove(generationKey)
  end
  local ends = isHolder or stored
  if ends and late ~= 'l' then remove(lease) end
  return (stands and ${FINISHED.stood} or 0) + (ends and #held > ${TOKEN_LENGTH} and ${FINISHED.awaited} or 0)
end

local replies, i = {}, 0
for ms, others in string.gmatch(ARGV[1], '(%d*)([^;]*);') do
  if others ~= '' then
    token, generation, replaces, late, stampAt = string.match(others, '^ (%S*) (%S*) (%S*) (%S*) (%S*)')
    marked = generation .. '-'
  end
  i = i + 1
  replies[i] = finish(i, ms)
end
if removals[1] then redis.call('DEL', unpack(removals)) end
return replies`,
);

/** Replies with a generation record, which it creates if need be and keeps for at least `ms`. */
export const OBSERVE: Script = forReads(
  batchScript(
    'Observe',
    ['key'],
    ['token', 'ms'],
    `
  return generationOf(key, token, token, ms, found[i]) or ''`,
    `${LEASE_HELPERS}local found = redis.call('MGET', unpack(KEYS))`,
  ),
);

/** Keeps a generation record, if there is one, for at least `ms`. */
export const RETAIN: Script = batchScript(
  'Retain',
  ['key'],
  ['ms'],
  `
  outlive(key, tonumber(ms))
  return 0`,
  LEASE_HELPERS,
);
