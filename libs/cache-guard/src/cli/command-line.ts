import { parseArgs } from 'node:util';
import { Cluster, Redis, type RedisOptions } from 'ioredis';
import type { RedisTarget } from '../redis/connection/connector.js';
import { REDIS_RULES } from '../redis/options.js';
import { messageOf } from '../support/errors.js';
import { is } from '../support/rules.js';

/** What `--help` prints. */
export const HELP = `Looks into a nestjs-cache-guard namespace in Redis, and invalidates it on every instance.

Usage: cache-guard COMMAND --namespace NAME [OPTIONS]

Commands:
  status                  Instances, entries by key prefix, tag records, filters and Redis's memory
  keys [PREFIX]           The keys that have a live entry, one to a line
  inspect KEY [--value]   Each variant of a key: its age, tags and tracked rows, or why it is a miss
  delete KEY...           Delete every variant of the keys
  invalidate-tag TAG...   Invalidate every entry that has one of the tags. pg:SCHEMA.TABLE is the tag
                          of every tracked entry that read the table
  clear --yes             Invalidate the whole namespace
  watch                   Print invalidations as they pass, until interrupted

Options:
  --redis URL             redis:// or rediss://, by default $REDIS_URL. Repeat it for more nodes or Sentinels
  --namespace NAME        The app's "namespace" option
  --key-prefix PREFIX     The "keyPrefix" of the app's ioredis options
  --cluster               The URL is a node of a Cluster
  --sentinel NAME         The URL is a Sentinel that watches the primary NAME. The URL's login is for the
                          primary; the Sentinel's own is $REDIS_SENTINEL_USERNAME and $REDIS_SENTINEL_PASSWORD
  --timeout DURATION      How long Redis may be silent; twice that while connecting. By default 3s
  --json                  Print JSON, for scripts
  -h, --help              Print this text
  --version               Print the package's version

Put -- before a key or tag that begins with a dash.

Exit codes: 0 done, 1 Redis failed or the result is incomplete, 2 wrong usage, 3 no such namespace`;

const OPTIONS = {
  redis: { type: 'string', multiple: true },
  namespace: { type: 'string' },
  'key-prefix': { type: 'string' },
  cluster: { type: 'boolean' },
  sentinel: { type: 'string' },
  timeout: { type: 'string' },
  json: { type: 'boolean' },
  value: { type: 'boolean' },
  yes: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean' },
} as const;

/** The options that were given. */
export type Flags = ReturnType<typeof parseArgs<{ options: typeof OPTIONS }>>['values'];

/** Splits the arguments into options and the other words. */
export function parseCommandLine(args: string[]): { flags: Flags; words: string[] } {
  try {
    const { values, positionals } = parseArgs({ args, options: OPTIONS, allowPositionals: true });
    return { flags: values, words: positionals };
  } catch (error) {
    throw usageError(`${messageOf(error).split(/\.\s|\.$/)[0]}.`);
  }
}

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

/** The command's exit codes. */
export const EXIT = { failed: 1, usage: 2, noNamespace: 3 } as const;

/** An error that the user can act on. Its message is all that is shown. */
export class Failure extends Error {
  constructor(
    readonly exitCode: (typeof EXIT)[keyof typeof EXIT],
    message: string,
  ) {
    super(message);
  }
}

/** The error for a command line that makes no sense. */
export function usageError(problem: string): Failure {
  return new Failure(EXIT.usage, `${problem} See "cache-guard --help".`);
}
