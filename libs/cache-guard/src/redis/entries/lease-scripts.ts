import { batchScript, forReads, LUA_TOKEN, script, type Script } from '../connection/script.js';
import { TOKEN_LENGTH } from '../keyspace.js';
import { OFFSETS, STAMP_LENGTH } from './entry-format.js';

/** How long a lease outlives its last renewal, and so the most that a dead holder costs. */
export const LEASE_MS = 2500;
/** How long a generation record outlives the last renewal of a load or the start of a write that relies on it. */
export const GENERATION_MS = 60_000;

const ENTRY_KEYS = ['key', 'lease', 'generationKey'];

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
local function generationOf(key, token, mark, ms)
  if try('SET', key, token .. mark, 'NX', 'PX', ms) then return token end
  local generation = try('GET', key) or ''
  if not string.find(generation, '^${LUA_TOKEN}[%w_-]*$') then return try('SET', key, token .. mark, 'PX', ms) and token end
  if #generation == ${TOKEN_LENGTH + 1} then
    generation = string.sub(generation, 1, -2)
    if not try('SET', key, generation, 'KEEPTTL') then return false end
  end
  outlive(key, tonumber(ms))
  return generation
end
`;

/**
 * Claims the lease of each entry that is missing or is to be replaced. The keys are the entries, then their leases and
 * then their generation records. The arguments are a token for all of them and, unless every claim is plain, for each
 * the id that it replaces and "f" to force it.
 *
 * Replies for each entry with the key's generation if it may load (1 where that is the token); with 0 if another entry
 * is there; with -1 if Redis is full; or else with the milliseconds, 2 or more, left of another's lease. A single 0
 * stands for all of them.
 */
export const CLAIM: Script = forReads(
  script(
    'Claim',
    `local count = math.floor(#KEYS / 3)
if not ARGV[2] and redis.call('EXISTS', unpack(KEYS, 1, count)) == count then return 0 end
${LEASE_HELPERS}
local token = ARGV[1]
local function claim(key, lease, generationKey, replaces, force)
  local id = entryIdOf(key)
  if id and id ~= replaces then return 0 end
  if not try('SET', lease, token, 'NX', 'PX', '${LEASE_MS}') then
    local held, awaited = holder(lease)
    local left = redis.call('PTTL', lease)
    if not string.find(held, '^${LUA_TOKEN}') or left < 0 or left > ${LEASE_MS} then
      if not try('SET', lease, token, 'PX', ${LEASE_MS}) then return -1 end
    elseif force ~= 'f' then
      if not awaited then try('APPEND', lease, '!') end
      return left + 2
    end
  end
  local generation = generationOf(generationKey, token, '-', '${GENERATION_MS}')
  return generation == token and 1 or generation or -1
end
local replies, fields = {}, string.gmatch(ARGV[2] or '', '([^ ;]*) ([^ ;]*);')
for i = 1, count do replies[i] = claim(KEYS[i], KEYS[count + i], KEYS[2 * count + i], fields()) end
return replies`,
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

/** The flags in the replies of {@link FINISH} and {@link WRITE}. */
export const FINISHED = { stood: 1, awaited: 2 } as const;

// A small `set` of a plain entry has no generation, and is fenced by its lease alone. A load that does not hold the lease,
// since it was forced or its lease lapsed, gives way to whoever has filled the entry meanwhile.
const FINISH_HELPERS = `${LEASE_HELPERS}
local full = false
local function put(key, text, ms)
  if not full then full = not try('SET', key, text, 'PX', ms) end
  if full then redis.call('DEL', key) end
  return not full
end
local function isFencedOut(key, isHolder, generation, record, replaces)
  if generation == '' then return not isHolder end
  if record ~= generation and record ~= generation .. '-' then return true end
  return not isHolder and (entryIdOf(key) or replaces) ~= replaces
end
local function finish(key, lease, generationKey, text, token, generation, replaces, ms, late)
  local held, awaited = holder(lease)
  local record = generation ~= '' and try('GET', generationKey)
  local stands, stored = true, false
  if isFencedOut(key, held == token, generation, record, replaces) then stands = false end
  if stands and ms == '0' then redis.call('DEL', key) elseif stands and ms ~= '' then stored = put(key, text, ms) end

  local isVariant, isOwnRecord = string.sub(key, -1) ~= '}', record == generation .. '-'
  if stored and isVariant then
    if isOwnRecord then put(generationKey, generation, ms) else outlive(generationKey, tonumber(ms)) end
  elseif isOwnRecord then
    redis.call('DEL', generationKey)
  end
  local ends = held == token or stored
  if ends and late ~= 'l' then redis.call('DEL', lease) end
  return (stands and ${FINISHED.stood} or 0) + (ends and awaited and ${FINISHED.awaited} or 0), stored
end
`;

/**
 * Ends a lease. Unless the key was written since the claim, it first stores the text for `ms`, or with
 * `ms` 0 removes the entry, or with no `ms` leaves it alone. A `late` store ("l") leaves the lease to the later load that
 * holds it, whose result then replaces this one.
 */
export const FINISH: Script = batchScript(
  'Finish',
  ENTRY_KEYS,
  ['token', 'generation', 'replaces', 'ms', 'late'],
  `
  return (finish(key, lease, generationKey, text, token, generation, replaces, ms, late))`,
  FINISH_HELPERS,
);

/**
 * The store of a `set`, sent right behind the change that grants its lease. The last key is the head: with `stampAt`
 * the entry gets its epoch, and unless that is 0, its stamp at that offset. Past the `deadline` it does nothing, since
 * its sender may have given up on it, and a later invalidation may have come first.
 */
export const WRITE: Script = batchScript(
  'Write',
  ENTRY_KEYS,
  ['token', 'generation', 'ms', 'stampAt', 'deadline'],
  `
  if not epoch or now > tonumber(deadline) then return 0 end
  local flags, stored = finish(key, lease, generationKey, text, token, generation, '', ms)
  if stored and stampAt ~= '' then
    redis.call('SETRANGE', key, ${OFFSETS.epoch}, epoch)
    if stampAt ~= '0' then redis.call('SETRANGE', key, stampAt, string.format('%0${STAMP_LENGTH}.0f', stamp)) end
  end
  return flags`,
  `${FINISH_HELPERS}
local now = micros() / 1000
local epoch, stamp = string.match(try('GET', KEYS[#KEYS]) or '', '^1 (${LUA_TOKEN}) %d+ (%d+) %d+$')`,
);

/** Replies with a generation record, which it creates if need be and keeps for at least `ms`. */
export const OBSERVE: Script = forReads(
  batchScript(
    'Observe',
    ['key'],
    ['token', 'ms'],
    `
  return generationOf(key, token, '', ms) or ''`,
    LEASE_HELPERS,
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
