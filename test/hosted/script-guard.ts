/** Where a guarded script reports each rule that it breaks, since it may well swallow the error. */
export const BROKEN_CHANNEL = 'hosted:broken';

/** A service's rules for what happens inside scripts. Each is Lua, which may use the helpers below. */
export interface ScriptRules {
  /** The body of a function of `name`, `args` and `keys` that returns an error for a call that is not allowed. */
  check?: string;
  /** The body of a function that changes the `text` of a failed call's error. */
  reword?: string;
  /** Runs before the script, and may shadow its globals. */
  prelude?: string;
}

const HELPERS = `
local real = redis
local function broken(rule) real.call('PUBLISH', '${BROKEN_CHANNEL}', rule) end
local function slotOf(key)
  local tag, crc = string.match(key, '^[^{]*{([^}]+)}') or key, 0
  for i = 1, #tag do
    crc = bit.bxor(crc, bit.lshift(string.byte(tag, i), 8))
    for _ = 1, 8 do crc = bit.band(bit.bxor(bit.lshift(crc, 1), crc >= 0x8000 and 0x1021 or 0), 0xffff) end
  end
  return crc % 16384
end
local ownSlot = KEYS[1] and slotOf(KEYS[1])
local function isInOwnSlot(key)
  ownSlot = ownSlot or slotOf(key)
  return slotOf(key) == ownSlot
end
local declared = {}
for _, key in ipairs(KEYS) do declared[key] = true end
local function keysOf(name, args)
  local function among(names) return string.find(names, ' ' .. name .. ' ', 1, true) end
  if among(' TIME PUBLISH SPUBLISH PUBSUB PING ECHO INFO ROLE SCAN CLUSTER ') then return {} end
  if among(' DEL UNLINK EXISTS TOUCH MGET RENAME RENAMENX ') then return args end
  return { args[1] }
end`;

/** The script, with every `redis.call` and `redis.pcall` checked against the rules. */
export function guarded(source: string, { check = '', reword = 'return text', prelude = '' }: ScriptRules): string {
  const [, shebang = '', body] = /^(#!.*\n)?([^]*)$/.exec(source)!;
  return `${shebang}${HELPERS}
local function check(name, args, keys) ${check} end
local function reword(text) ${reword} end
local redis = setmetatable({}, { __index = real })
function redis.pcall(command, ...)
  local name, args = string.upper(command), { ... }
  local refusal = check(name, args, keysOf(name, args))
  if refusal then broken(refusal .. ' (' .. name .. ' in a script)') end
  local reply = refusal and { err = refusal } or real.pcall(command, ...)
  if type(reply) == 'table' and reply.err then reply.err = reword(reply.err) end
  return reply
end
function redis.call(...)
  local reply = redis.pcall(...)
  if type(reply) == 'table' and reply.err then error(reply) end
  return reply
end
${prelude}
return (function() ${body}
end)()`;
}
