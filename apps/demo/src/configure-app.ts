import { ValidationPipe } from '@nestjs/common';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { localOnly } from './local-only.js';

/** Sets up what applies to every route, and the OpenAPI page. */
export function configureApp(app: NestExpressApplication): void {
  app.disable('x-powered-by');
  app.use(localOnly);
  app.useGlobalPipes(new ValidationPipe({ transform: true, whitelist: true, forbidNonWhitelisted: true }));

  const about = new DocumentBuilder()
    .setTitle('Shop')
    .setDescription('A product API behind nestjs-cache-guard. Watch the X-Cache and Age headers.')
    .build();
  SwaggerModule.setup('docs', app, () => SwaggerModule.createDocument(app, about));
}
