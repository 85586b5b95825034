import type { INestApplication, Type } from '@nestjs/common';
import { until } from '../../support/until.js';
import { CacheGuardService } from './library.js';
import { CREATE_APP } from './platforms.js';
import { runs } from './runs.js';
import { settings } from './settings.js';

/** What an app has counted since it started. */
export interface Counts {
  runs: Record<string, number>;
  redisHits: number;
  /** Requests that reached the server, but no middleware. */
  edgeHits: number;
  verified: number;
  staleFound: number;
  warnings: string[];
}

/** An app that is listening. */
export interface Server {
  app: INestApplication;
  port: number;
  counts(): Counts;
}

/** Starts an app on a free port, and waits until its cache has reached Redis. */
export async function serve(root: Type): Promise<Server> {
  const warnings = new Set<string>();
  const ignore = () => undefined;
  // Nest logs an error for each bad id.
  const logger = { log: ignore, error: ignore, warn: (message: string) => warnings.add(message) };

  const app = await CREATE_APP[settings.platform](root, { logger, abortOnError: false, forceCloseConnections: true });
  app.getHttpServer().keepAliveTimeout = 0;
  let pastEdge = 0;
  let arrived = 0;
  app.use((_request: unknown, _response: unknown, next: () => void) => {
    pastEdge++;
    next();
  });
  await app.listen(0, '127.0.0.1');
  app.getHttpServer().on('request', () => arrived++);

  const cache = settings.cache === 'none' ? undefined : app.get(CacheGuardService);
  await until(() => !cache || (cache.stats().redis === 'up' && cache.stats().bus === 'up'));

  return {
    app,
    port: app.getHttpServer().address().port,
    counts: () => ({
      runs,
      redisHits: cache?.stats().redisHits ?? 0,
      edgeHits: arrived - pastEdge,
      verified: cache?.stats().verified ?? 0,
      staleFound: cache?.stats().staleFound ?? 0,
      warnings: [...warnings],
    }),
  };
}
