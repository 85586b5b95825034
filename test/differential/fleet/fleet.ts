import { startSingle } from '../../support/topologies.js';
import type { Counts } from '../app/server.js';
import type { Settings } from '../app/settings.js';
import { savingsOf, type Savings } from '../savings.js';
import type { InstanceSettings } from './app/settings.js';
import { Databases, type Urls } from './databases.js';
import { Instance } from './instance.js';

type Side = 'cached' | 'plain';

/** Which of the two cached instances. */
export type Place = 0 | 1;

/** How a fleet is set up. */
export interface FleetOptions {
  platform: Settings['platform'];
  servers: Urls;
  /** The folder that holds the compiled app and library, if not the project's. */
  root?: string;
}

/** Two cached instances on one Redis, and an uncached one for each release that they run. Each side has its own databases. */
export class Fleet {
  private readonly cached: Instance[] = [];
  private readonly plain = new Map<number, Instance>();
  private readonly started: Instance[] = [];
  private readonly counts: Record<Side, Counts[]> = { cached: [], plain: [] };

  constructor(
    private readonly options: FleetOptions,
    private readonly redis: string,
    readonly databases: Record<Side, Databases>,
  ) {}

  /** A cached instance, and the uncached one that runs the same code. */
  at(place: Place): Record<Side, Instance> {
    const cached = this.cached[place]!;
    return { cached, plain: this.plain.get(cached.settings.release)! };
  }

  /** Starts the instance at a place, after closing the one that is there. */
  async deploy(place: Place, release: InstanceSettings['release']): Promise<void> {
    if (this.cached[place]) await this.close('cached', this.cached[place]);
    const instances = [(this.cached[place] = this.create('cached', release))];
    if (!this.plain.has(release)) {
      instances.push(this.create('plain', release));
      this.plain.set(release, instances[1]!);
    }
    await Promise.all(instances.map((instance) => instance.start()));
  }

  /** Closes every instance, and compares the runs of all that there have been. */
  async finish(): Promise<Savings> {
    await Promise.all([
      ...this.cached.map((instance) => this.close('cached', instance)),
      ...Array.from(this.plain.values(), (instance) => this.close('plain', instance)),
    ]);
    return savingsOf(this.counts.cached, this.counts.plain);
  }

  async stop(): Promise<void> {
    await Promise.all(this.started.map((instance) => instance.process.stop()));
    await Promise.all(Object.values(this.databases).map((databases) => databases.close()));
  }

  private create(side: Side, release: InstanceSettings['release']): Instance {
    const { platform, root = process.cwd() } = this.options;
    const cache = side === 'cached' ? 'present' : 'none';
    const instance = new Instance(root, { platform, cache, release, redis: this.redis, ...this.databases[side].urls });
    this.started.push(instance);
    return instance;
  }

  private async close(side: Side, { process }: Instance): Promise<void> {
    this.counts[side].push(await process.call('close'));
    await process.stop();
  }
}

/** Runs `work` on a fleet with a Redis and databases of its own. */
export async function withFleet<T>(options: FleetOptions, work: (fleet: Fleet) => Promise<T>): Promise<T> {
  const topology = await startSingle();
  let fleet: Fleet | undefined;
  try {
    const databases = {
      cached: await Databases.create(options.servers),
      plain: await Databases.create(options.servers),
    };
    fleet = new Fleet(options, topology.address as string, databases);
    await Promise.all([fleet.deploy(0, 1), fleet.deploy(1, 1)]);
    return await work(fleet);
  } finally {
    await fleet?.stop();
    await topology.stop();
  }
}
