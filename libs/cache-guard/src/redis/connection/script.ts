import { TOKEN_LENGTH } from '../tokens.js';

/** A Lua script. */
export interface Script {
  readonly name: string;
  readonly lua: string;
}

/** The keys and arguments of one call of a script. */
export interface ScriptCall {
  readonly keys: readonly string[];
  readonly args: readonly (string | number | Buffer)[];
}

/** One item of a batch. */
export interface Item {
  readonly key: string;
  /** Its small arguments, with a space between them. They hold no space or semicolon of their own. */
  readonly fields: string;
  readonly text?: string;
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
 * Makes a script that runs `item` for each item of a batch and replies with what each returned. `item` is the body of
 * a function of `key`, `text` and the named fields; `setup` runs once before.
 */
export function batchScript(name: string, fields: string[], item: string, setup = ''): Script {
  const names = fields.join(', ');
  return script(
    name,
    `${setup}
local function item(key, text, ${names})${item}
end
local replies, i = {}, 0
for ${names} in string.gmatch(ARGV[1], '${fields.map(() => '([^ ;]*)').join(' ')};') do
  i = i + 1
  replies[i] = item(KEYS[i], ARGV[i + 1], ${names})
end
return replies`,
  );
}

/** The call of a batch script. All fields travel as one argument, since each argument costs both sides dearly. */
export function batchCall(items: readonly Item[], moreKeys: readonly string[]): ScriptCall {
  const keys: string[] = [];
  const args = [''];
  for (const { key, fields, text } of items) {
    keys.push(key);
    args[0] += `${fields};`;
    args.push(text ?? '');
  }
  // Only items that store have a text.
  if (items.every(({ text }) => text === undefined)) args.length = 1;
  keys.push(...moreKeys);
  return { keys, args };
}
