import { ConsoleLogger, type LogLevel, type Type } from '@nestjs/common';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { Test } from '@nestjs/testing';
import { AppModule } from '../../../demo/src/app.module.js';
import { SHOP_CONFIG, type ShopConfig } from '../../../demo/src/config.js';
import { configureApp } from '../../../demo/src/configure-app.js';
import { Database } from '../../../demo/src/database/database.js';
import { InstrumentsModule } from './instruments.module.js';
import { MeteredDatabase, type SlowQueries } from './metered-database.js';
import { Probe } from './probe.js';

/** What the lab adds to a shop. */
interface ShopOptions {
  logLevel: LogLevel;
  slowQueries?: SlowQueries;
  imports?: Type[];
  /** Runs on the OpenAPI page. */
  docsScript?: string;
}

/** Builds the demo's app with the given settings and the lab's instruments, ready to listen. */
export async function createShop(
  config: ShopConfig,
  { logLevel, slowQueries = { ms: 0 }, imports = [], docsScript }: ShopOptions,
): Promise<NestExpressApplication> {
  // NestFactory cannot override a provider; the testing module can.
  const module = await Test.createTestingModule({
    imports: [AppModule, InstrumentsModule.register(slowQueries), ...imports],
  })
    .overrideProvider(SHOP_CONFIG)
    .useValue(config)
    .overrideProvider(Database)
    .useClass(MeteredDatabase)
    .setLogger(new ConsoleLogger({ logLevels: [logLevel] }))
    .compile();

  const app = module.createNestApplication<NestExpressApplication>({ forceCloseConnections: true });
  configureApp(app, docsScript);
  app.use('/products', app.get(Probe).middleware);
  return app;
}
