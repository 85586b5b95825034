import { OFFSETS } from './entry-format.js';
import { batchScript, LUA_TOKEN, type Script } from './script.js';
import { TOKEN_LENGTH } from './tokens.js';

/** How long a lease outlives its last renewal, and so the most that a dead holder costs. */
export const LEASE_MS = 2500;

/**
 * Lua helpers for leases and generation records. A lease is its holder's token, with "!" behind it once somebody waits.
 * A generation record lives as long as the longest-lived variant that depends on it.
 */
export const LEASE_HELPERS = `
local function holder(lease)
  local held = try('GET', lease)
  if not held then return nil end
  return string.match(held, '^${LUA_TOKEN}'), #held > ${TOKEN_LENGTH}
end
local function outlive(key, ms)
  local left = redis.call('PTTL', key)
  if left < 0 then return end
  if ms < 0 then redis.call('PERSIST', key) elseif left < ms then redis.call('PEXPIRE', key, whole(ms)) end
end
local function generationOf(key, token, ms)
  local generation = try('GET', key)
  if generation and string.find(generation, '^${LUA_TOKEN}[%w_-]*$') then
    outlive(key, ms)
    return generation
  end
  return try('SET', key, token, 'PX', ms) and token
end
`;

/**
 * Rechecks an entry and grants its lease. Replies with the lease's token and the key's generation; or 0 if the entry is
 * not the one that the caller saw; or the milliseconds left of another's lease; or -1 if Redis is full.
 */
export const CLAIM: Script = batchScript(
  'Claim',
  ['entry', 'lease', 'generationKey'],
  ['token', 'seen', 'flags'],
  `
  local id = string.match(try('GETRANGE', entry, 0, ${OFFSETS.epoch - 1}) or '', '^1(${LUA_TOKEN})')
  if id and id ~= seen then return 0 end
  local granted = try('SET', lease, token, 'NX', 'PX', ${LEASE_MS}) and token
  if not granted then
    local held, awaited = holder(lease)
    local left = redis.call('PTTL', lease)
    if not held or left < 0 or left > ${LEASE_MS} then
      granted = try('SET', lease, token, 'PX', ${LEASE_MS}) and token
    elseif string.find(flags, 's') then
      granted = held
    else
      if not awaited then try('APPEND', lease, '!') end
      return left + 1
    end
  end
  if not granted or not string.find(flags, 'v') then return granted or -1 end
  local generation = generationOf(generationKey, token, ${LEASE_MS})
  return generation and granted .. generation or -1`,
  LEASE_HELPERS,
);

/** Extends a lease, if it is still the caller's. Replies 1 if somebody waits for it. */
export const RENEW: Script = batchScript(
  'Renew',
  ['entry', 'lease', 'generationKey'],
  ['token'],
  `
  local held, awaited = holder(lease)
  if held ~= token then return false end
  redis.call('PEXPIRE', lease, ${LEASE_MS})
  outlive(generationKey, ${LEASE_MS})
  return awaited`,
  LEASE_HELPERS,
);

/**
 * Ends a lease and wakes its waiters. If the lease and the generation still stand it replies 1, and first stores `text`
 * for `ms` (-1: for ever), or with `ms` 0 removes the entry, or with no `ms` leaves it alone.
 */
export const FINISH: Script = batchScript(
  'Finish',
  ['entry', 'lease', 'generationKey'],
  ['token', 'generation', 'ms', 'text', 'channel', 'wake'],
  `
  local held, awaited = holder(lease)
  if held ~= token then return 0 end
  local stands = generation == '' or try('GET', generationKey) == generation
  if stands and ms == '0' then
    redis.call('DEL', entry)
  elseif stands and ms ~= '' then
    if not full then
      if ms == '-1' then full = not try('SET', entry, text) else full = not try('SET', entry, text, 'PX', ms) end
    end
    if full then redis.call('DEL', entry) elseif generation ~= '' then outlive(generationKey, tonumber(ms)) end
  end
  redis.call('DEL', lease)
  if awaited then redis.call('PUBLISH', channel, wake) end
  return stands and 1 or 0`,
  `${LEASE_HELPERS}local full = false`,
);

/** Replies with the key's generation, which it creates if need be. Any write to the key removes it. */
export const OBSERVE: Script = batchScript(
  'Observe',
  ['generationKey'],
  ['token'],
  `
  return generationOf(generationKey, token, 60000) or ''`,
  LEASE_HELPERS,
);
