import { Module, type INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, CacheGuardService, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { redisOption, type RedisAddress } from './redis-address.js';

/** Boots the compiled library in a child process. */
export async function bootCache(
  address: RedisAddress,
  options: CacheGuardModuleOptions,
): Promise<{ app: INestApplicationContext; cache: CacheGuardService }> {
  @Module({ imports: [CacheGuardModule.forRoot({ ...options, redis: redisOption(address) })] })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  return { app, cache: app.get(CacheGuardService) };
}
