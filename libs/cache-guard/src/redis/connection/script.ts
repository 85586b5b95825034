import { createHash } from 'node:crypto';
import { TOKEN_LENGTH } from '../keyspace.js';

/** An argument of a command. */
export type Argument = string | number | Buffer;

/** A Lua script. It touches only the keys that it is given, and publishes only to a channel that the server allows. */
export interface Script {
  readonly lua: string;
  readonly sha: string;
  /** It is part of a read, whose caller would rather load than wait for it. */
  readonly isRead: boolean;
}

/** The keys and arguments of one call of a script. */
export interface ScriptCall {
  readonly keys: readonly string[];
  readonly args: readonly Argument[];
}

/** One item of a batch. */
export interface Item {
  /** They share a slot. */
  readonly keys: readonly string[];
  /** Its small arguments, with a space between them. They hold no space or semicolon of their own. */
  readonly fields: string;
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
  for _, harmless in ipairs({ 'WRONGTYPE', 'OOM', 'Out of memory' }) do
    if string.find(reply.err, harmless) then return false end
  end
  error(reply.err, 0)
end
local function force(key) redis.call('PERSIST', key) end
local function whole(number) return string.format('%.0f', number) end
local function micros()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end
`;

/** Makes a script that can use the common helpers. Its name shows in Redis's slow log. */
export function script(name: string, body: string): Script {
  const lua = `-- cache-guard ${name}${PRELUDE}${body}`;
  return { lua, sha: createHash('sha1').update(lua).digest('hex'), isRead: false };
}

/** The same script, as part of a read. */
export function forReads(made: Script): Script {
  return { ...made, isRead: true };
}

/**
 * Makes a script that runs `item` for each item of a batch and replies with what each returned. `item` is the body of
 * a function of the named keys and fields, and `i` counts the items from 1; `setup` runs once before.
 */
export function batchScript(name: string, keys: string[], fields: string[], item: string, setup = ''): Script {
  const names = fields.join(', ');
  const ownKeys = keys.map((_, index) => `KEYS[(i - 1) * ${keys.length} + ${index + 1}]`).join(', ');
  return script(
    name,
    `${setup}
local replies, i = {}, 0
local function item(${keys.join(', ')}, ${names})${item}
end
for ${names} in string.gmatch(ARGV[1], '${fields.map(() => '([^ ;]*)').join(' ')};') do
  i = i + 1
  replies[i] = item(${ownKeys}, ${names})
end
return replies`,
  );
}

/** The call of a batch script. All fields travel as one argument, since each argument costs both sides dearly. */
export function batchCall(items: readonly Item[]): ScriptCall {
  const keys: string[] = [];
  for (const item of items) keys.push(...item.keys);
  return { keys, args: [items.map(({ fields }) => `${fields};`).join('')] };
}
