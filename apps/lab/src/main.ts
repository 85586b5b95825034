import { readConfig, readPort } from '../../demo/src/config.js';
import { provideDatabase, provideRedis } from './backends.js';
import { DashboardModule } from './dashboard/dashboard.module.js';
import { DOCS_SCRIPT } from './dashboard/docs-script.js';
import { runProgram } from './program.js';
import { createShop } from './shop/create-shop.js';
import { exportQueryCount } from './shop/query-counter.js';
import { QueryMeter } from './shop/query-meter.js';

runProgram(async (onExit) => {
  const port = readPort(process.env);
  const [database, redis] = await Promise.all([
    provideDatabase(process.env.DATABASE_URL, onExit),
    provideRedis(process.env.REDIS_URL, onExit),
  ]);

  const config = readConfig({ DATABASE_URL: database.url, REDIS_URL: redis.url });
  const cache = { ...config.cache, namespace: database.namespace ?? config.cache.namespace };
  const app = await createShop(
    { ...config, cache },
    { logLevel: 'log', imports: [DashboardModule], docsScript: DOCS_SCRIPT },
  );
  onExit(() => app.close());
  exportQueryCount(app.get(QueryMeter));

  await app.listen(port, '127.0.0.1');
  const url = await app.getUrl();
  console.log(`Database   ${database.description}`);
  console.log(`Redis      ${redis.description}`);
  console.log(`Dashboard  ${url}/`);
  console.log(`OpenAPI    ${url}/docs`);
  console.log(`Try        curl -i ${url}/products/4242`);
  return 'keep running';
});
