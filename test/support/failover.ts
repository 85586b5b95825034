import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from './redis-address.js';
import { GROUP, isInSync, type Topology } from './topologies.js';
import { until } from './until.js';

const FAILOVER_MS = 40_000;

/** A primary of a Sentinel or Cluster topology and its replica, which are about to change places. */
export class Failover {
  private constructor(
    private readonly topology: Topology,
    private readonly primary: RedisProcess,
    private readonly replica: RedisProcess,
  ) {}

  /** Resolves when the replica has all that the primary has now. */
  static async prepare(topology: Topology, primary: RedisProcess): Promise<Failover> {
    const [, offset] = await command(primary, 'ROLE');
    const port = await until(async () => (await command(primary, 'ROLE'))[2][0][1]);
    const replica = topology.servers.find((server) => server.port === Number(port))!;
    await until(async () => (await command(replica, 'ROLE'))[4] >= offset);
    return new Failover(topology, primary, replica);
  }

  /** From now on the replica misses every write, until the primary is killed. */
  async stallReplica(): Promise<void> {
    await command(this.primary, 'ACL', 'SETUSER', 'default', '-psync', '-sync');
    await command(this.primary, 'CLIENT', 'KILL', 'TYPE', 'replica');
  }

  /** Promotes the replica, and resolves when every Sentinel or running node would send a client to it. */
  async promoteReplica(): Promise<void> {
    const { sentinels, servers } = this.topology;
    const port = String(this.replica.port);
    if (sentinels[0]) await until(() => command(sentinels[0]!, 'SENTINEL', 'FAILOVER', GROUP), FAILOVER_MS);
    else await command(this.replica, 'CLUSTER', 'FAILOVER', ...(this.primary.running ? [] : ['TAKEOVER']));

    for (const sentinel of sentinels) {
      const named = () => command(sentinel, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', GROUP);
      await until(async () => (await named())[1] === port, FAILOVER_MS);
    }
    for (const node of sentinels[0] ? [] : servers.filter((server) => server.running)) {
      const ranges = () => command<any[][]>(node, 'CLUSTER', 'SLOTS');
      await until(async () => (await ranges()).some((range) => String(range[2][1]) === port), FAILOVER_MS);
    }
  }

  /** Brings the killed primary back, as the replica. */
  async rejoin(): Promise<void> {
    await this.primary.restart();
    // The Sentinels would do this too, but only after some ten seconds.
    if (this.topology.sentinels[0]) await command(this.primary, 'REPLICAOF', '127.0.0.1', this.replica.port);
    await until(() => isInSync(this.primary), FAILOVER_MS);
  }
}
