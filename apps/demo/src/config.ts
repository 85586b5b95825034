import type { CacheGuardModuleOptions } from 'nestjs-cache-guard';

/** The injection token of {@link ShopConfig}. */
export const SHOP_CONFIG = Symbol('SHOP_CONFIG');

/** All that differs between one running shop and another. */
export interface ShopConfig {
  databaseUrl: string;
  /** Holds every query back this long, to stand in for a slow database. */
  queryDelayMs: number;
  /** How many of the best-selling products to load at start-up. */
  warmProducts: number;
  cache: CacheGuardModuleOptions;
}

/** The shop's own settings. The drills change one guard at a time. */
export const SHOP_DEFAULTS = {
  queryDelayMs: 0,
  warmProducts: 20,
  cache: {
    namespace: 'shop',
    defaults: { logicalTtl: '30s', ttl: '5m', staleIfError: '10m', timeout: '10s', concurrency: 32 },
  },
} satisfies Omit<ShopConfig, 'databaseUrl'>;
