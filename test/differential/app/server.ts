import { until } from '../../support/until.js';
import { library } from './library.js';
import { CREATE_APP } from './platforms.js';
import { runs } from './runs.js';
import { settings } from './settings.js';

const warnings = new Set<string>();
const ignore = () => undefined;
// Nest logs an error for each bad id.
const logger = { log: ignore, error: ignore, warn: (message: string) => warnings.add(message) };

const app = await CREATE_APP[settings.platform]({ logger, abortOnError: false });
app.getHttpServer().keepAliveTimeout = 0;
let pastEdge = 0;
let arrived = 0;
app.use((_request: unknown, _response: unknown, next: () => void) => {
  pastEdge++;
  next();
});
await app.listen(0, '127.0.0.1');
app.getHttpServer().on('request', () => arrived++);

const cache = settings.cache === 'none' ? undefined : app.get(library.CacheGuardService);
await until(() => !cache || (cache.stats().redis === 'up' && cache.stats().bus === 'up'));

/** Where the app listens. */
export const port: number = app.getHttpServer().address().port;

/** What the app has counted since it started. */
export interface Counts {
  runs: Record<string, number>;
  redisHits: number;
  /** Requests that reached the server, but no middleware. */
  edgeHits: number;
  warnings: string[];
}

/** The counts so far. */
export const counts = (): Counts => ({
  runs,
  redisHits: cache?.stats().redisHits ?? 0,
  edgeHits: arrived - pastEdge,
  warnings: [...warnings],
});
