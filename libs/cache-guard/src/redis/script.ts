import { TOKEN_LENGTH } from './tokens.js';

/** A Lua script. */
export interface Script {
  readonly name: string;
  readonly lua: string;
}

/** The keys and arguments of one call of a script, or of one item in a batch. */
export interface Call {
  readonly keys: readonly string[];
  readonly args: readonly (string | number | Buffer)[];
}

/** A Lua pattern that matches one token. */
export const LUA_TOKEN = '[%w_-]'.repeat(TOKEN_LENGTH);

// `try` is redis.call, but gives false for the two errors that are no outage: a key of another type, and a full Redis.
// A full Redis refuses only a script's first write, so a script that must get through begins with one that needs no
// memory: a delete, or `force` on a key that never expires.
const PRELUDE = `
local function try(...)
  local reply = redis.pcall(...)
  if type(reply) ~= 'table' or not reply.err then return reply end
  if string.find(reply.err, 'WRONGTYPE') or string.find(reply.err, 'OOM') then return false end
  error(reply)
end
local function force(key) redis.call('PERSIST', key) end
local function whole(number) return string.format('%.0f', number) end
local function micros()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end
`;

/** Makes a script that can use the common helpers. */
export function script(name: string, body: string): Script {
  return { name: `cacheGuard${name}`, lua: PRELUDE + body };
}

/**
 * Makes a script that runs `item` for each call of a batch and replies with what each returned. `item` is the body of
 * a function of the named keys and arguments; `setup` runs once before.
 */
export function batchScript(name: string, keys: string[], args: string[], item: string, setup = ''): Script {
  const passed = [
    ...keys.map((_, index) => `KEYS[i * ${keys.length} + ${index + 1}]`),
    ...args.map((_, index) => `ARGV[i * ${args.length} + ${index + 1}]`),
  ];
  return script(
    name,
    `${setup}
local function item(${[...keys, ...args].join(', ')})${item}
end
local replies = {}
for i = 0, #ARGV / ${args.length} - 1 do replies[i + 1] = item(${passed.join(', ')}) end
return replies`,
  );
}
