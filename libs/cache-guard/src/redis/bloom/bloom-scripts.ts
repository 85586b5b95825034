import type { BloomBitmap } from '../../bloom/bloom-bitmap.js';
import { forReads, script, type Script } from '../connection/script.js';
import { TOKEN_LENGTH } from '../keyspace.js';

/** How long a build outlives its last renewal. */
export const BUILD_MS = 3000;

// A filter is one string: a header and then its bits. The header is its ready mark, so an evicted filter can never be
// mistaken for an empty one. It holds "1", the bits, the probes, the ids found by the build, and the time of the swap.
const HEADER_BYTES = 48;
const TIME_OFFSET = 27;

/** The header of a bitmap that is about to be uploaded; the swap fills in the time. */
export function bloomHeader({ bits, probes, count }: BloomBitmap): Buffer {
  const digits = (value: number, width: number): string => String(value).padStart(width, '0');
  return Buffer.from(
    `1 ${digits(bits, 10)} ${digits(probes, 2)} ${digits(count, 10)} ${digits(0, 13)}`.padEnd(HEADER_BYTES),
  );
}

// Every script gets the filter, its build and its upload as keys. A build is its holder's token, followed by the
// fingerprints added since it began: if it is evicted they go with it, and the swap is refused.
const HELPERS = `
local filter, build, upload = KEYS[1], KEYS[2], KEYS[3]
local function shapeOf(key)
  local header = try('GETRANGE', key, 0, ${HEADER_BYTES - 1}) or ''
  local bits, probes, count, builtAt = string.match(header, '^1 (%d+) (%d%d) (%d+) (%d+) +$')
  if not bits or tonumber(bits) == 0 or redis.call('STRLEN', key) ~= ${HEADER_BYTES} + bits / 8 then return nil end
  return { bits = tonumber(bits), probes = tonumber(probes), count = tonumber(count), builtAt = tonumber(builtAt) }
end
local function position(shape, first, second, probe)
  return whole(${HEADER_BYTES * 8} + math.fmod(first + probe * second + probe * probe * probe, shape.bits))
end
local function add(key, shape, first, second)
  for probe = 0, shape.probes - 1 do redis.call('SETBIT', key, position(shape, first, second, probe), 1) end
end
local function isBuilder(token) return try('GETRANGE', build, 0, ${TOKEN_LENGTH - 1}) == token end
`;

/** Replies, for each fingerprint, with 0 if it is certainly absent and otherwise with 1. */
export const ASK: Script = forReads(
  script(
    'BloomAsk',
    `${HELPERS}
local shape, replies = shapeOf(filter), {}
for i = 1, #ARGV / 2 do
  local first, second, found, probe = tonumber(ARGV[i * 2 - 1]), tonumber(ARGV[i * 2]), 1, 0
  while shape and found == 1 and probe < shape.probes do
    found = redis.call('GETBIT', filter, position(shape, first, second, probe))
    probe = probe + 1
  end
  replies[i] = found
end
return replies`,
  ),
);

/** Replies with the filter's bytes, the ids that its build found and the time of that; with nothing if it is unreadable. */
export const DESCRIBE: Script = script(
  'BloomDescribe',
  `${HELPERS}
local shape = shapeOf(filter)
return shape and { shape.bits / 8, shape.count, shape.builtAt } or {}`,
);

/** Adds fingerprints to the filter and to a build under way. */
export const ADD: Script = script(
  'BloomAdd',
  `${HELPERS}
force(filter)
local shape = shapeOf(filter)
if shape then
  for i = 1, #ARGV, 2 do add(filter, shape, tonumber(ARGV[i]), tonumber(ARGV[i + 1])) end
end
if redis.call('EXISTS', build) == 1 then try('APPEND', build, ' ' .. table.concat(ARGV, ' ')) end
return 1`,
);

/**
 * Arguments: a token, the age (-1: any) below which the filter will do, and a time: one from before that is dropped.
 * Replies with a word, and for "fresh" the filter's age, or for "granted" the last build's count.
 */
export const BEGIN: Script = script(
  'BloomBegin',
  `${HELPERS}
local shape, maxAge = shapeOf(filter), tonumber(ARGV[2])
local age = shape and math.floor(math.abs(micros() / 1000 - shape.builtAt))
if shape and shape.builtAt < tonumber(ARGV[3]) then
  redis.call('UNLINK', filter)
  age = nil
end
if age and (maxAge < 0 or age < maxAge) then return { 'fresh', age } end
local left = redis.call('PTTL', build)
if left >= 0 and left <= ${BUILD_MS} then return { 'busy' } end
if not try('SET', build, ARGV[1], 'PX', ${BUILD_MS}) then return { 'away' } end
redis.call('UNLINK', upload)
return { 'granted', shape and shape.count or 0 }`,
);

/** Arguments: the token, and optionally bytes to append to the upload. Renews the build, and replies 1 if all went well. */
export const CONTINUE: Script = script(
  'BloomContinue',
  `${HELPERS}
if not isBuilder(ARGV[1]) or (ARGV[2] and not try('APPEND', upload, ARGV[2])) then return 0 end
redis.call('PEXPIRE', build, ${BUILD_MS})
redis.call('PEXPIRE', upload, ${BUILD_MS})
return 1`,
);

/** Ends the token's build. A complete upload gets the ids added meanwhile and becomes the filter; then it replies 1. */
export const END: Script = script(
  'BloomEnd',
  `${HELPERS}
if not isBuilder(ARGV[1]) then return 0 end
local shape, added = shapeOf(upload), redis.call('GET', build)
redis.call('DEL', build)
if not shape then return redis.call('UNLINK', upload) * 0 end
for first, second in string.gmatch(added, ' (%d+) (%d+)') do add(upload, shape, tonumber(first), tonumber(second)) end
redis.call('SETRANGE', upload, ${TIME_OFFSET}, whole(math.floor(micros() / 1000)))
redis.call('RENAME', upload, filter)
redis.call('PERSIST', filter)
return 1`,
);
