import { ValidationPipe, type DynamicModule, type LogLevel } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import type { ShopConfig } from '../../../demo/src/config.js';
import { localOnly } from '../../../demo/src/local-only.js';
import { Probe } from './probe.js';
import { ShopModule } from '../../../demo/src/app.module.js';

/** Builds the app, ready to listen. `npm start` and the drills' instances run the same one. */
export async function createShop(
  config: ShopConfig,
  { logger, extras = [] }: { logger: LogLevel[]; extras?: DynamicModule[] },
): Promise<NestExpressApplication> {
  const app = await NestFactory.create<NestExpressApplication>(ShopModule.register(config, extras), {
    logger,
    abortOnError: false,
    forceCloseConnections: true,
  });
  app.disable('x-powered-by');
  app.use(localOnly);
  app.use('/products', app.get(Probe).middleware);
  app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }));
  return app;
}
