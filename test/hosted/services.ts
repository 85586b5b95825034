// The rules of hosted services, as their manuals give them. None of this was compared with the services themselves.
import slotOf from 'cluster-key-slot';
import type { ScriptRules } from './script-guard.js';

/** How a service differs from the Redis behind it. */
export interface Service {
  /** The error for a command that is not allowed. `name` is in upper case. */
  refuse?(name: string, args: string[]): string | undefined;
  /** It closes the connection in place of giving that error. */
  hangsUp?: boolean;
  /** Changes an error on its way to the client. */
  reword?(error: string): string;
  scripts?: ScriptRules;
}

const unknown = (name: string) => `ERR unknown command '${name.toLowerCase()}'`;

/** The keys that must share a slot even where MGET and DEL need not. */
function keysOfOneSlot(name: string, args: string[]): string[] {
  if (name.startsWith('EVAL')) return args.slice(2, 2 + Number(args[1]));
  return /^(RENAME|RENAMENX|COPY)$/.test(name) ? args.slice(0, 2) : [];
}

/** Redis Cloud and Enterprise, and Azure Managed Redis: many shards that look like one server. */
export const SHARDED: Service = {
  refuse(name, args) {
    if (name === 'CLUSTER') return 'ERR command is not allowed';
    const slots = new Set(keysOfOneSlot(name, args).map((key) => slotOf(Buffer.from(key, 'latin1'))));
    return slots.size > 1 ? "CROSSSLOT Keys in request don't hash to the same slot" : undefined;
  },
  scripts: {
    check: `for _, key in ipairs(keys) do
      if not isInOwnSlot(key) then return 'ERR Lua script attempted to access a non local key in a cluster node' end
    end`,
  },
};

/** ElastiCache Serverless, in front of a Cluster: PUBLISH acts as SPUBLISH, so a channel has a slot. */
export const SERVERLESS: Service = {
  scripts: {
    check: `if string.find(name, '^S?PUBLISH$') and not isInOwnSlot(args[1]) then
      return 'ERR Script attempted to access keys that do not hash to the same slot'
    end`,
  },
};

/** Dragonfly. */
export const DRAGONFLY: Service = {
  reword: (error) => (error.startsWith('OOM ') ? 'ERR Out of memory' : error),
  scripts: {
    check: `for _, key in ipairs(keys) do
      if not declared[key] then return 'ERR script tried accessing undeclared key' end
    end`,
    reword: `return string.find(text, 'OOM ') and 'ERR Out of memory' or text`,
  },
};

/** Redis 6.2, which lacks what 7.0 added, and loses the message of `error()` with a table. */
export const REDIS_6_2: Service = {
  refuse(name, args) {
    if (/^(SPUBLISH|SSUBSCRIBE|EVAL(SHA)?_RO|FUNCTION|FCALL|P?EXPIRETIME)$/.test(name)) return unknown(name);
    return name === 'EVAL' && args[0]!.startsWith('#!') ? 'ERR Error compiling script' : undefined;
  },
  scripts: {
    check: `if name == 'SPUBLISH' or string.find(name, 'EXPIRETIME$') or (string.find(name, '^P?EXPIRE') and args[3]) then
      return 'ERR Unknown Redis command or wrong number of args called from Lua script'
    end`,
    prelude: `local raise = error
    local function error(value, level)
      if type(value) ~= 'table' then raise(value, level) end
      broken('error() with a table')
      raise("attempt to concatenate local 'err' (a table value)")
    end`,
  },
};

/** Envoy's Redis proxy. */
export const ENVOY: Service = {
  refuse: (name) => (/^[PS]?(SUBSCRIBE|PUBLISH)$/.test(name) ? unknown(name) : undefined),
};

/** twemproxy. */
export const TWEMPROXY: Service = { ...ENVOY, hangsUp: true };
