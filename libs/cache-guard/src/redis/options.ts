import type { Cluster, Redis, RedisOptions } from 'ioredis';
import type { Duration } from '../support/clock.js';
import { is, isRecord, rules, type Rules } from '../support/rules.js';

/** A login to Redis. */
export interface RedisCredentials {
  username?: string;
  password: string;
}

/** The options of a cache that concern Redis. */
export interface RedisCacheOptions {
  /** A URL, ioredis options, or a client that the app owns and that is only copied. Without it: memory only. */
  redis?: string | RedisOptions | Redis | Cluster;
  /** The prefix of every key and channel. Required with `redis`. */
  namespace?: string;
  /** The longest that a call waits on a silent Redis. By default `'250ms'`. */
  redisTimeout?: Duration;
  /** For tokens that expire. It is asked for each connection, and every two minutes for those that are open. */
  credentials?: () => RedisCredentials | Promise<RedisCredentials>;
}

function isRedisUrl(value: unknown): boolean {
  return typeof value === 'string' && /^rediss?:\/\//.test(value) && URL.canParse(value);
}

/** ioredis would ignore node-redis's `url` and `socket`, and connect to localhost. */
function isIoredis(value: unknown): boolean {
  return isRecord(value) && !('url' in value) && !('socket' in value);
}

/** What each of these options may hold. */
export const REDIS_RULES: Rules = rules({
  redis: {
    expected: 'a redis:// or rediss:// URL, ioredis options (which have no "url" or "socket"), or an ioredis client',
    // An environment variable that is set but empty means no Redis.
    accepts: (value) => value === '' || isRedisUrl(value) || isIoredis(value),
    secret: true,
  },
  namespace: is.text,
  redisTimeout: is.positiveDuration,
  credentials: { ...is.function, secret: true },
});
