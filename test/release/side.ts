import type { Type } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import type { CacheGuardEvent, CacheGuardModuleOptions } from 'nestjs-cache-guard';
import type { Fleet } from '../support/fleet.js';
import { untilConnected, type Instance } from '../support/instance.js';
import { redisOption, type RedisAddress } from '../support/redis-address.js';
import type { Library } from './releases.js';

/** The module's options, and where Redis is if it is reached through a proxy. */
export type SideOptions = CacheGuardModuleOptions & { address?: RedisAddress };

/** One side of a rolling deploy: starts instances of one version of the library, through its public API alone. */
export class Side {
  constructor(
    readonly name: string,
    private readonly library: () => Library,
  ) {}

  /** Starts an instance in the fleet's namespace. Its logs are not collected. */
  async start(fleet: Fleet, options: SideOptions = {}): Promise<Instance> {
    const { app, cache } = await this.compile(fleet, options, []);
    fleet.atEnd(() => app.close());
    const events: CacheGuardEvent[] = [];
    cache.events.subscribe((event) => events.push(event));
    await app.init();
    await untilConnected(cache);
    return { app, cache, events, logs: [], close: () => app.close() };
  }

  /** Serves a controller, made with this version's decorators, on a free loopback port. Resolves to its URL. */
  async serve(fleet: Fleet, controllerOf: (library: Library) => Type): Promise<string> {
    const { app, cache } = await this.compile(fleet, {}, [controllerOf(this.library())]);
    const server = app.createNestApplication({ forceCloseConnections: true });
    fleet.atEnd(() => server.close());
    await server.listen(0, '127.0.0.1');
    await untilConnected(cache);
    return server.getUrl();
  }

  private async compile(fleet: Fleet, { address, ...options }: SideOptions, controllers: Type[]) {
    const { CacheGuardModule, CacheGuardService } = this.library();
    const redis = redisOption(address ?? fleet.topology.address);
    // The timeout is long, so that a busy machine is not taken for an outage.
    const module = CacheGuardModule.forRoot({ namespace: fleet.namespace, redis, redisTimeout: '5s', ...options });
    const app = await Test.createTestingModule({ imports: [module], controllers }).compile();
    return { app, cache: app.get(CacheGuardService) };
  }
}
