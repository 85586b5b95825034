import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { REDIS_RULES } from '../redis/options.js';
import type { RedisTarget } from '../redis/namespace.js';
import { is } from '../support/rules.js';
import type { Flags } from './command-line.js';
import { usageError } from './failure.js';

const DEFAULT_TIMEOUT = '3s';
const SENTINEL_PORT = 26379;

/** The options that an app on the same Redis and namespace would give its module. */
export type Target = RedisTarget & { namespace: string };

/** Works the target out from the command line and the environment. */
export function targetOf(flags: Flags, env: NodeJS.ProcessEnv): Target {
  const { namespace, timeout = DEFAULT_TIMEOUT } = flags;
  if (!namespace) throw usageError("Give the app's namespace, with --namespace NAME.");
  if (!is.positiveDuration.accepts(timeout)) throw usageError(`--timeout must be ${is.positiveDuration.expected}.`);
  return { redis: redisOf(flags, env), namespace, redisTimeout: timeout };
}

function redisOf({ redis, cluster, sentinel, ...flags }: Flags, env: NodeJS.ProcessEnv): Target['redis'] {
  const urls = redis ?? (env.REDIS_URL ? [env.REDIS_URL] : []);
  const servers = urls.map(optionsOf);
  if (!servers[0]) throw usageError('Say where Redis is, with --redis URL or REDIS_URL.');
  const options = { ...servers[0], keyPrefix: flags['key-prefix'] ?? servers[0].keyPrefix };
  const { username, password, db, keyPrefix } = options;
  const tls = options.tls && {};

  if (cluster) {
    if (sentinel !== undefined) throw usageError('Give --cluster or --sentinel, not both.');
    if (db) throw usageError('A Cluster has only database 0, but the URL names another.');
    return new Cluster(
      servers.map(({ host, port }) => ({ host, port })),
      // A certificate is checked against the host's name, so that must not be replaced by its address.
      {
        lazyConnect: true,
        keyPrefix,
        dnsLookup: (host, done) => done(null, host),
        redisOptions: { username, password, tls },
      },
    );
  }
  if (sentinel !== undefined) {
    if (sentinel === '') throw usageError("--sentinel needs the primary's name.");
    return {
      ...options,
      name: sentinel,
      sentinels: servers.map(({ host }, at) => ({ host, port: Number(new URL(urls[at]!).port || SENTINEL_PORT) })),
      sentinelUsername: env.REDIS_SENTINEL_USERNAME,
      sentinelPassword: env.REDIS_SENTINEL_PASSWORD,
      sentinelTLS: tls,
      enableTLSForSentinelMode: Boolean(tls),
    };
  }
  if (servers.length > 1) throw usageError('More than one --redis needs --cluster or --sentinel.');
  return options;
}

/** ioredis reads the URL, as it does an app's. The error never repeats it, since it may hold a password. */
function optionsOf(url: string): RedisOptions {
  try {
    // A "#" in a password would turn what stands before it into the host, which errors do name.
    const isUrl = url !== '' && !url.includes('#') && REDIS_RULES.get('redis')!.accepts(url);
    const options = isUrl ? new Redis(url, { lazyConnect: true }).options : undefined;
    if (options && Number.isInteger(options.db)) return options;
  } catch {
    // A bad percent sign.
  }
  throw usageError(
    'The Redis URL must look like redis://HOST:PORT/DB or rediss://HOST:PORT/DB, with any login percent-encoded.',
  );
}
