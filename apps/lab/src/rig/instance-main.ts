import type { NestExpressApplication } from '@nestjs/platform-express';
import { CacheGuardService, type CachePolicy } from 'nestjs-cache-guard';
import type { Subscription } from 'rxjs';
import { serveParent } from '../../../../tools/child.js';
import type { ShopConfig } from '../../../demo/src/config.js';
import { PRODUCT_IDS, productKey } from '../../../demo/src/products/cache-names.js';
import { ProductsRepository } from '../../../demo/src/products/products.repository.js';
import { createShop } from '../shop/create-shop.js';
import type { SlowQueries } from '../shop/metered-database.js';
import { Probe, type Sample } from '../shop/probe.js';
import { QueryMeter, type QueryRecord } from '../shop/query-meter.js';

let running: NestExpressApplication | undefined;
let measuring = false;
let recording: Subscription | undefined;
let queries: QueryRecord[] = [];
let breakerStates: string[] = [];

function shop(): NestExpressApplication {
  if (!running) throw new Error('This instance is not running.');
  return running;
}

const cache = (): CacheGuardService => shop().get(CacheGuardService);

const api = {
  /** Starts a new app, with an empty cache, and gives its URL. */
  async start(config: ShopConfig, slowQueries?: SlowQueries): Promise<string> {
    const app = await createShop(config, { logLevel: 'fatal', slowQueries });
    queries = [];
    breakerStates = [];
    recording = app.get(QueryMeter).ended.subscribe((query) => queries.push(query));
    app.get(CacheGuardService).events.subscribe((event) => event.type === 'breaker' && breakerStates.push(event.state));
    // Closing an idle connection just as it is reused would count as a failed request.
    app.getHttpServer().keepAliveTimeout = 0;
    await app.listen(0, '127.0.0.1');
    running = app;
    return app.getUrl();
  },

  async stop(): Promise<void> {
    const app = running;
    running = undefined;
    measuring = false;
    // Queries that still wait for a connection end after the app has closed, and would count for the next one.
    recording?.unsubscribe();
    await app?.close();
  },

  /** Whether start-up has ended, so that what follows is the drill's doing alone. */
  async settled(): Promise<boolean> {
    const { warming, redis, bus } = cache().stats();
    if (warming || redis === 'away' || bus === 'away') return false;
    return !(await cache().bloomFilter(PRODUCT_IDS).mightContain(0));
  },

  /** Forgets the queries and reads so far, and gives samples from here on. */
  beginMeasuring(): void {
    queries = [];
    shop().get(Probe).sample();
    measuring = true;
  },

  /** Caches products in one go, as an import job would. */
  async fill(ids: number[], policy: CachePolicy): Promise<void> {
    const load = async (missing: number[]): Promise<Map<number, unknown>> => {
      const products = await shop().get(ProductsRepository).findMany(missing);
      return new Map(products.map((product) => [product.id, product]));
    };
    await cache().getOrLoadMany(ids, load, { ...policy, key: productKey });
  },

  expire: (id: number): Promise<unknown> => cache().expire(productKey(id)),
  takeQueries: (): QueryRecord[] => queries.splice(0),
  breakerStates: (): string[] => breakerStates,
  redisIsUp: (): boolean => cache().stats().redis === 'up',
  sample: (): Sample | undefined => (measuring ? shop().get(Probe).sample() : undefined),
};

/** What a shop's process does for the drills. */
export type InstanceApi = typeof api;

serveParent(api);
