// One process of the app. It sends its port when it is ready, and answers each message with what it has counted.
import { until } from '../../support/until.js';
import { library, settings } from './library.js';
import { CREATE_APP } from './platforms.js';
import { runs } from './runs.js';

process.on('disconnect', () => process.exit());

const warnings = new Set<string>();
const ignore = () => undefined;
// Nest logs an error for each bad id.
const logger = { log: ignore, error: ignore, warn: (message: string) => warnings.add(message) };

const app = await CREATE_APP[settings.platform]({ logger, abortOnError: false });
app.getHttpServer().keepAliveTimeout = 0;
await app.listen(0, '127.0.0.1');

const cache = settings.cache === 'none' ? undefined : app.get(library.CacheGuardService);
await until(() => !cache || (cache.stats().redis === 'up' && cache.stats().bus === 'up'));

process.on('message', () => process.send!({ runs, warnings: [...warnings], redisHits: cache?.stats().redisHits ?? 0 }));
process.send!(app.getHttpServer().address().port);
