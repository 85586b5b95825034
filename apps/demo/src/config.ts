import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';

/** The injection token of {@link ShopConfig}. */
export const SHOP_CONFIG = Symbol('SHOP_CONFIG');

/** The shop's settings. */
export interface ShopConfig {
  databaseUrl: string;
  /** How many of the best-selling products to load at start-up. */
  warmProducts: number;
  cache: CacheGuardModuleOptions;
}

/** The settings for an environment. Without `REDIS_URL` the cache is memory only. */
export function readConfig({ DATABASE_URL, REDIS_URL }: NodeJS.ProcessEnv): ShopConfig {
  if (!DATABASE_URL) throw new Error('DATABASE_URL must be set, such as postgres://user:password@localhost/shop.');
  return {
    databaseUrl: DATABASE_URL,
    warmProducts: 20,
    cache: {
      namespace: 'shop',
      redis: REDIS_URL || undefined,
      defaults: { logicalTtl: '30s', ttl: '5m', staleIfError: '10m', timeout: '10s', concurrency: 32 },
    },
  };
}

/** The port to listen on; 0 takes a free one. */
export function readPort({ PORT }: NodeJS.ProcessEnv): number {
  if (!PORT) return 3000;
  if (/^\d{1,5}$/.test(PORT) && Number(PORT) <= 65_535) return Number(PORT);
  throw new Error(`PORT must be a number from 0 to 65535, not ${JSON.stringify(PORT)}.`);
}
