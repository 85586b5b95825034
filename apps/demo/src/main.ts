import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { AppModule } from './app.module.js';
import { readPort } from './config.js';
import { configureApp } from './configure-app.js';

const app = await NestFactory.create<NestExpressApplication>(AppModule);
configureApp(app);
app.enableShutdownHooks();
// Loopback only, since the API has no sign-in.
await app.listen(readPort(process.env), '127.0.0.1');
Logger.log(`Listening at ${await app.getUrl()}`, 'Shop');
