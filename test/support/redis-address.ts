import { Cluster, Redis, type ClusterOptions, type RedisOptions } from 'ioredis';

/** Where a Redis is, as plain data that can be sent to a child process. */
export type RedisAddress = string | RedisOptions | { nodes: { host: string; port: number }[]; options: ClusterOptions };

/** The module's `redis` option for an address. For a Cluster it is a client, which stays unconnected. */
export function redisOption(address: RedisAddress): string | RedisOptions | Cluster {
  if (typeof address === 'string' || !('nodes' in address)) return address;
  return new Cluster(address.nodes, { ...address.options, lazyConnect: true });
}

/** Runs one command on a connection of its own, so that it works whatever was done to the server before. */
export async function command<T = any>(
  server: { port: number } & RedisOptions,
  name: string,
  ...args: (string | number | Buffer)[]
): Promise<T> {
  const { port, username, password, db, tls } = server;
  const client = new Redis({
    ...{ host: '127.0.0.1', port, username, password, db, tls },
    ...{ protocol: 2, enableReadyCheck: false, disableClientInfo: true, retryStrategy: () => null },
  });
  client.on('error', () => undefined); // The command rejects too.
  try {
    return (await client.call(name, ...args)) as T;
  } finally {
    if (client.status !== 'end') client.disconnect();
  }
}
