import type { Environment } from '../core/cache.js';
import { Tick } from '../support/batcher.js';
import { toMs } from '../support/clock.js';
import { invalidOption } from '../support/rules.js';
import { ClientFactory, Connector } from './connection/connector.js';
import { CredentialSource } from './connection/credentials.js';
import { Keyspace } from './keyspace.js';
import { Namespace } from './namespace.js';
import type { RedisCacheOptions } from './options.js';

/** Options that name a Redis. */
export type RedisTarget = RedisCacheOptions & Required<Pick<RedisCacheOptions, 'redis'>>;

/** The namespace that the options name, and the way to connect to it. It opens nothing yet. */
export function setUp(
  { redis, namespace, redisTimeout = 250, credentials }: RedisTarget,
  { clock, log, random }: Environment,
  where: string,
): { namespace: Namespace; connector: Connector } {
  if (namespace === undefined) {
    throw invalidOption(where, 'namespace', namespace, 'it is required with "redis", to keep apps apart');
  }
  const silenceMs = toMs(redisTimeout);
  const timeouts = { silenceMs, connectMs: Math.max(1000, 2 * silenceMs) };
  const clients = new ClientFactory(redis, timeouts.connectMs, where);
  const logins = credentials && new CredentialSource(credentials, clock, log);
  const connector = new Connector(clients, logins, new Tick(), timeouts, random);
  return { namespace: new Namespace(new Keyspace(clients.keyPrefix, namespace, clients.database)), connector };
}
