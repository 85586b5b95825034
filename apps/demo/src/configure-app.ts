import { ValidationPipe } from '@nestjs/common';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { jsonOnly } from './json-only.js';
import { localOnly } from './local-only.js';
import { serveOpenApi } from './openapi.js';

/** Sets up what applies to every route, and the OpenAPI page, which runs `docsScript`. */
export function configureApp(app: NestExpressApplication, docsScript?: string): void {
  app.disable('x-powered-by');
  app.use(localOnly, jsonOnly);
  app.useGlobalPipes(
    new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true, stopAtFirstError: true }),
  );
  serveOpenApi(app, docsScript);
}
