import type { INestApplication, NestApplicationOptions, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import type { NestFastifyApplication } from '@nestjs/platform-fastify';

const SESSION = {
  secret: 'a secret of at least thirty-two characters',
  saveUninitialized: false,
  cookie: { secure: false, maxAge: 86_400_000 },
};

/** Makes an app on each platform: behind a proxy, and with that platform's sessions. */
export const CREATE_APP = {
  async express(root: Type, options: NestApplicationOptions): Promise<INestApplication> {
    const { default: session } = await import('express-session');
    const app = await NestFactory.create<NestExpressApplication>(root, options);
    app.set('trust proxy', true);
    app.use(session({ ...SESSION, resave: false }));
    return app;
  },

  async fastify(root: Type, options: NestApplicationOptions): Promise<INestApplication> {
    const { FastifyAdapter } = await import('@nestjs/platform-fastify');
    const adapter = new FastifyAdapter({ trustProxy: true });
    const app = await NestFactory.create<NestFastifyApplication>(root, adapter, options);
    await app.register((await import('@fastify/cookie')).default);
    await app.register((await import('@fastify/session')).default, SESSION);
    return app;
  },
};
