import { RedisProcess, type RedisProcessOptions } from '../../tools/redis/redis-process.js';
import { command, type RedisAddress } from './redis-address.js';
import { until } from './until.js';

const HOST = '127.0.0.1';
// So long that a busy machine sets off no failover; the tests order the ones that they want.
const DOWN_AFTER_MS = 60_000;
const REPLICATION = ['repl-diskless-sync-delay 0', 'repl-ping-replica-period 1'];

/** How many slots a Cluster has. */
export const SLOTS = 16_384;

/** What the Sentinels call the primary. */
export const GROUP = 'cache';

/** From a server's port to the port that a client should use for it. */
export type Route = (port: number) => number;

/** Real Redis processes that together are one Redis to a client. */
export class Topology {
  constructor(
    /** The data servers, replicas included. */
    readonly servers: RedisProcess[],
    readonly sentinels: RedisProcess[],
    readonly addressVia: (route: Route) => RedisAddress,
  ) {}

  get address(): RedisAddress {
    return this.addressVia((port) => port);
  }

  async primaries(): Promise<RedisProcess[]> {
    const running = this.servers.filter((server) => server.running);
    const roles = await Promise.all(running.map((server) => command(server, 'ROLE')));
    return running.filter((_, index) => roles[index][0] === 'master');
  }

  /** Runs a command on every primary. */
  async onPrimaries<T = any>(name: string, ...args: (string | number)[]): Promise<T[]> {
    return Promise.all((await this.primaries()).map((server) => command<T>(server, name, ...args)));
  }

  async stop(): Promise<void> {
    await Promise.all([...this.sentinels, ...this.servers].map((server) => server.stop()));
  }
}

/** One server. */
export async function startSingle(options?: RedisProcessOptions): Promise<Topology> {
  const server = await RedisProcess.start(options);
  return new Topology([server], [], (route) => `redis://${HOST}:${route(server.port)}`);
}

/** A primary, its replica and three Sentinels. */
export async function startSentinel({ persistent = false } = {}): Promise<Topology> {
  const primary = await RedisProcess.start({ persistent, config: REPLICATION });
  const replica = await RedisProcess.start({
    persistent,
    config: [...REPLICATION, `replicaof ${HOST} ${primary.port}`],
  });
  await until(() => isInSync(replica));
  const config = [
    `sentinel monitor ${GROUP} ${HOST} ${primary.port} 2`,
    `sentinel down-after-milliseconds ${GROUP} ${DOWN_AFTER_MS}`,
  ];
  const sentinels = await Promise.all([1, 2, 3].map(() => RedisProcess.start({ sentinel: true, config })));
  return new Topology([primary, replica], sentinels, (route) => ({
    name: GROUP,
    sentinels: sentinels.map(({ port }) => ({ host: HOST, port: route(port) })),
    natMap: natMap([primary, replica, ...sentinels], route),
  }));
}

/** Three primaries, each with a replica if asked. */
export async function startCluster({ replicas = false, persistent = false } = {}): Promise<Topology> {
  const config = [
    ...REPLICATION,
    'cluster-enabled yes',
    `cluster-node-timeout ${DOWN_AFTER_MS}`,
    'cluster-replica-validity-factor 0',
  ];
  const servers = await Promise.all(
    Array.from({ length: replicas ? 6 : 3 }, () => RedisProcess.start({ persistent, config })),
  );
  const slots = Array.from({ length: SLOTS }, (_, slot) => slot);
  for (const [index, server] of servers.entries()) {
    const share = slots.filter((slot) => Math.floor((slot * 3) / SLOTS) === index);
    if (share.length > 0) await command(server, 'CLUSTER', 'ADDSLOTS', ...share);
    await command(server, 'CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
  }
  for (const [index, server] of servers.entries()) {
    for (const other of servers.slice(0, index)) await command(server, 'CLUSTER', 'MEET', HOST, other.port);
  }
  for (const [index, replica] of servers.slice(3).entries()) {
    const id = await command<string>(servers[index]!, 'CLUSTER', 'MYID');
    await until(() => command(replica, 'CLUSTER', 'REPLICATE', id));
  }
  for (const replica of servers.slice(3)) {
    await until(() => isInSync(replica));
    // A node votes only for what it knows to be a replica. Meeting again tells it sooner than gossip would.
    const id = await command<string>(replica, 'CLUSTER', 'MYID');
    for (const other of servers.filter((server) => server !== replica)) {
      await command(replica, 'CLUSTER', 'MEET', HOST, other.port);
    }
    for (const other of servers) {
      await until(async () => new RegExp(`^${id} .*slave`, 'm').test(await command(other, 'CLUSTER', 'NODES')));
    }
  }
  return clusterOf(servers);
}

/** A Cluster whose one node has every slot, as a hosted one with a single endpoint appears. */
export async function startOneNodeCluster(): Promise<Topology> {
  const server = await RedisProcess.start({ config: ['cluster-enabled yes', `cluster-announce-ip ${HOST}`] });
  await command(server, 'CLUSTER', 'ADDSLOTS', ...Array.from({ length: SLOTS }, (_, slot) => slot));
  return clusterOf([server]);
}

/** Whether a replica is linked to its primary and has its data. */
export async function isInSync(replica: RedisProcess): Promise<boolean> {
  return (await command<string>(replica, 'INFO', 'replication')).includes('master_link_status:up');
}

async function clusterOf(servers: RedisProcess[]): Promise<Topology> {
  for (const server of servers) {
    await until(async () => (await command<string>(server, 'CLUSTER', 'INFO')).includes('cluster_state:ok'));
  }
  return new Topology(servers, [], (route) => ({
    nodes: servers.map(({ port }) => ({ host: HOST, port: route(port) })),
    options: { natMap: natMap(servers, route) },
  }));
}

function natMap(servers: RedisProcess[], route: Route): Record<string, { host: string; port: number }> {
  return Object.fromEntries(servers.map(({ port }) => [`${HOST}:${port}`, { host: HOST, port: route(port) }]));
}
