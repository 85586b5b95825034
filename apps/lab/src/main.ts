import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { SHOP_DEFAULTS } from '../../demo/src/config.js';
import { createShop } from './shop/create-shop.js';
import { DashboardModule } from './dashboard/dashboard.module.js';
import { migrate } from '../../demo/src/database/migrate.js';
import { provideDatabase, provideRedis } from './backends.js';
import { runProgram } from './program.js';

function readPort(text: string): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new Error(`PORT must be a number from 0 to 65535, not ${JSON.stringify(text)}.`);
}

runProgram(async (onExit) => {
  const port = readPort(process.env.PORT || '3000');
  const [database, redis] = await Promise.all([
    provideDatabase(process.env.DATABASE_URL, onExit),
    provideRedis(process.env.REDIS_URL, onExit),
  ]);
  await migrate(database.url);

  const cache = { ...SHOP_DEFAULTS.cache, redis: redis.url, namespace: database.namespace };
  const app = await createShop(
    { ...SHOP_DEFAULTS, databaseUrl: database.url, cache },
    { logger: ['log'], extras: [{ module: DashboardModule }] },
  );
  onExit(() => app.close());

  const about = new DocumentBuilder()
    .setTitle('Shop')
    .setDescription('A product API behind nestjs-cache-guard. Watch the X-Cache and Age headers.')
    .build();
  SwaggerModule.setup('docs', app, () => SwaggerModule.createDocument(app, about));

  await app.listen(port, '127.0.0.1');
  const url = await app.getUrl();
  console.log(`Database   ${database.description}`);
  console.log(`Redis      ${redis.description}`);
  console.log(`Dashboard  ${url}/`);
  console.log(`OpenAPI    ${url}/docs`);
  console.log(`Try        curl -i ${url}/products/4242`);
  return 'keep running';
});
