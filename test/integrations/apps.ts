import { afterEach } from '@jest/globals';
import type { ModuleMetadata } from '@nestjs/common';
import { Test, type TestingModule } from '@nestjs/testing';
import { CacheGuardService } from 'nestjs-cache-guard';

const cleanups: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

/** Undoes something when the current test ends, the latest first. */
export function afterTest(cleanup: () => unknown): void {
  cleanups.push(cleanup);
}

/** Starts a silent app that is closed when the current test ends. */
export async function boot(metadata: ModuleMetadata): Promise<{ app: TestingModule; cache: CacheGuardService }> {
  const silent = (): void => undefined;
  const app = await Test.createTestingModule(metadata)
    .setLogger({ log: silent, warn: silent, error: silent })
    .compile();
  afterTest(() => app.close());
  await app.init();
  return { app, cache: app.get(CacheGuardService) };
}

/** Fails loads of different keys under `name` until its breaker is open. */
export async function openBreaker(cache: CacheGuardService, name: string): Promise<void> {
  for (let id = 0; cache.stats().names[name]?.breaker !== 'open'; id++) {
    if (id === 100) throw new Error(`The breaker of ${name} did not open.`);
    await cache.getOrLoad(`${name}:${id}`, () => Promise.reject(new Error('database down'))).catch(() => undefined);
  }
}
