import { request as send, type IncomingHttpHeaders } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterEach } from '@jest/globals';
import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { Test, type TestingModule } from '@nestjs/testing';
import { CacheGuardModule, CacheGuardService, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { ManualClock } from '../../libs/cache-guard/src/integrations/testing/manual-clock.js';
import { CACHE_GUARD_CLOCK, CACHE_GUARD_RANDOM } from '../../libs/cache-guard/src/nest/module-options.js';
import { untilConnected } from '../support/instance.js';
import { FastifyAdapter } from './fastify-adapter.js';

export { gate } from '../support/gate.js';

export const PLATFORMS = ['express', 'fastify'] as const;
export type Platform = (typeof PLATFORMS)[number];

export interface Setup extends ModuleMetadata {
  options?: CacheGuardModuleOptions;
  random?: () => number;
  configure?: (app: any) => unknown;
}

export interface Reply {
  status: number;
  headers: IncomingHttpHeaders;
  bytes: Buffer;
  text: string;
  body: any;
  /** The X-Cache header. */
  cache: unknown;
}

const opened: { close(): Promise<void> }[] = [];
afterEach(async () => {
  for (const app of opened.splice(0).reverse()) await app.close();
});

/** Builds an app whose clock stands still, without starting it. */
export async function compile({ options = {}, imports = [], controllers, providers, random = () => 0 }: Setup) {
  const clock = new ManualClock();
  const logs: string[] = [];
  const record = (message: any) => void logs.push(String(message?.message ?? message));
  const redis = options.redis ? { namespace: 'test', redisTimeout: '5s' } : {};
  const module: TestingModule = await Test.createTestingModule({
    imports: [...imports, CacheGuardModule.forRoot({ ...redis, ...options })],
    controllers,
    providers,
  })
    .setLogger({ log() {}, warn: record, error: record })
    .overrideProvider(CACHE_GUARD_CLOCK)
    .useValue(clock)
    .overrideProvider(CACHE_GUARD_RANDOM)
    .useValue(random)
    .compile();
  return { module, clock, logs, cache: module.get(CacheGuardService) };
}

/** Starts an app with no server. */
export async function start(setup: Setup) {
  const built = await compile(setup);
  await built.module.init();
  opened.push(built.module);
  if (setup.options?.redis) await untilConnected(built.cache);
  return { ...built, get: built.module.get.bind(built.module) };
}

/** Starts an app that listens on a free loopback port. */
export async function serve(platform: Platform, setup: Setup) {
  const built = await compile(setup);
  const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
  const app: INestApplication = built.module.createNestApplication(adapter);
  opened.push(app);
  await setup.configure?.(app);
  await app.listen(0, '127.0.0.1');
  if (setup.options?.redis) await untilConnected(built.cache);
  const { port } = app.getHttpServer().address() as AddressInfo;

  const call = (
    method: string,
    path: string,
    headers: Record<string, string> = {},
    json?: unknown,
    signal?: AbortSignal,
  ) =>
    new Promise<Reply>((resolve, reject) => {
      const type = json === undefined ? {} : { 'content-type': 'application/json' };
      const target = { host: '127.0.0.1', port, method, path, agent: false, signal };
      send({ ...target, headers: { ...type, ...headers } }, async (response) => {
        const bytes = Buffer.concat(await response.toArray());
        const text = bytes.toString();
        const { statusCode, headers } = response;
        const isJson = headers['content-type']?.includes('json') && !headers['content-encoding'];
        const body = text && isJson ? JSON.parse(text) : text;
        resolve({ status: statusCode!, headers, bytes, text, body, cache: headers['x-cache'] });
      })
        .on('error', reject)
        .end(json === undefined ? undefined : JSON.stringify(json));
    });
  return { ...built, app, call, get: (path: string, headers?: Record<string, string>) => call('GET', path, headers) };
}
