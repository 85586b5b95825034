import { Cluster, Redis } from 'ioredis';

/** Longer than any scenario. */
export const TTL_MS = 3_600_000;

/** A key's tags, unless the scenario has its own `tagsOf`. */
export const usualTags = (key) => ['products', `tag:${key}`];

/** An ioredis client for a peer. Auto-pipelining helps many callers and delays a lone one. */
export async function connect({ address, callers }) {
  const options = { enableAutoPipelining: callers > 1, lazyConnect: true };
  const client = address.nodes ? new Cluster(address.nodes, options) : new Redis(address, options);
  await client.connect();
  return client;
}
