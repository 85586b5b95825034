import { OFFSETS } from './entry-format.js';
import { batchScript, LUA_TOKEN, type Script } from '../connection/script.js';
import { TOKEN_LENGTH } from '../tokens.js';

/** How long a lease outlives its last renewal, and so the most that a dead holder costs. */
export const LEASE_MS = 2500;

// A lease is its holder's token, with "!" behind it once somebody waits. A generation record lives as long as the
// longest-lived variant that depends on it. Both are named after their entry, and so share its Cluster slot.
const LEASE_HELPERS = `
local function holder(lease)
  local held = try('GET', lease) or ''
  return string.sub(held, 1, ${TOKEN_LENGTH}), #held > ${TOKEN_LENGTH}
end
local function generationKeyOf(entry) return string.match(entry, '^.*}') .. ':g' end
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
 * Rechecks an entry and claims its lease. Replies 1 if the lease is now the token's; with the lease's token and the
 * key's generation, for a variant (flag "v") or a lease that is shared (flag "s"); with 0 if the entry is not the one
 * that the caller saw; with -1 if Redis is full; or else with the milliseconds, 2 or more, left of another's lease.
 */
export const CLAIM: Script = batchScript(
  'Claim',
  ['token', 'seen', 'flags'],
  `
  local start = try('GETRANGE', key, 0, ${OFFSETS.epoch - 1}) or ''
  local id = start ~= '' and string.match(start, '^1(${LUA_TOKEN})')
  if id and id ~= seen then return 0 end
  local lease = key .. ':l'
  local granted = try('SET', lease, token, 'NX', 'PX', '${LEASE_MS}') and token
  if not granted then
    local held, awaited = holder(lease)
    local left = redis.call('PTTL', lease)
    if not string.find(held, '^${LUA_TOKEN}') or left < 0 or left > ${LEASE_MS} then
      granted = try('SET', lease, token, 'PX', ${LEASE_MS}) and token
    elseif string.find(flags, 's') then
      granted = held
    else
      if not awaited then try('APPEND', lease, '!') end
      return left + 2
    end
  end
  if not granted then return -1 end
  if not string.find(flags, 'v') then return granted == token and 1 or granted end
  local generation = generationOf(generationKeyOf(key), token, ${LEASE_MS})
  return generation and granted .. generation or -1`,
  LEASE_HELPERS,
);

/** Extends a lease, if it is still the caller's. Replies 1 if somebody waits for it. */
export const RENEW: Script = batchScript(
  'Renew',
  ['token'],
  `
  local held, awaited = holder(key .. ':l')
  if held ~= token then return false end
  redis.call('PEXPIRE', key .. ':l', ${LEASE_MS})
  outlive(generationKeyOf(key), ${LEASE_MS})
  return awaited`,
  LEASE_HELPERS,
);

/** The flags in the reply of {@connections FINISH}. */
export const FINISHED = { stood: 1, awaited: 2 } as const;

/**
 * Ends a lease. If the lease and the generation still stand, it first stores the text for `ms` (-1: for ever), or with
 * `ms` 0 removes the entry, or with no `ms` leaves it alone.
 */
export const FINISH: Script = batchScript(
  'Finish',
  ['token', 'generation', 'ms'],
  `
  local lease = key .. ':l'
  local held, awaited = holder(lease)
  if held ~= token then return 0 end
  local generationKey = generation ~= '' and generationKeyOf(key)
  local stands = not generationKey or try('GET', generationKey) == generation
  if stands and ms == '0' then
    redis.call('DEL', key)
  elseif stands and ms ~= '' then
    if not full then
      if ms == '-1' then full = not try('SET', key, text) else full = not try('SET', key, text, 'PX', ms) end
    end
    if full then redis.call('DEL', key) elseif generationKey then outlive(generationKey, tonumber(ms)) end
  end
  redis.call('DEL', lease)
  return (stands and ${FINISHED.stood} or 0) + (awaited and ${FINISHED.awaited} or 0)`,
  `${LEASE_HELPERS}local full = false`,
);

/** Replies with a generation record, which it creates if need be. Any write to its key removes it. */
export const OBSERVE: Script = batchScript(
  'Observe',
  ['token'],
  `
  return generationOf(key, token, 60000) or ''`,
  LEASE_HELPERS,
);
