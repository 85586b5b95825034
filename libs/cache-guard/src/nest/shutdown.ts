import { Inject, Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import { CacheGuardApp } from './discovery/app.js';

/**
 * Closes the cache after every other module's shutdown hook, which may still invalidate. Nest 10 stops modules in the
 * order that it started them in, and later versions in reverse. So the first and the last module both report here.
 */
@Injectable()
export class Shutdown {
  private awaitedModules = 2;

  constructor(@Inject(CacheGuardApp) private readonly app: CacheGuardApp) {}

  /** Called by each of the two modules. The later one closes the cache. */
  async moduleStopped(): Promise<void> {
    if (--this.awaitedModules <= 0) await this.close();
  }

  /** Closes the cache once the writes under way have evicted, and undoes the app's patches. */
  async close(): Promise<void> {
    try {
      await this.app.evictions.finish();
      this.app.databases.close();
      await this.app.cache.close();
    } finally {
      // Last, since closing the cache refuses the loads under way, and those refusals must still become 503s.
      await this.app.patches.close();
    }
  }
}

/** The last module to start, as `CacheGuardModule` is the first. */
@Module({})
export class CacheGuardShutdownModule implements OnApplicationShutdown {
  constructor(@Inject(Shutdown) private readonly shutdown: Shutdown) {}

  onApplicationShutdown(): Promise<void> {
    return this.shutdown.moduleStopped();
  }
}
