import { Global, Inject, Module, type OnModuleInit } from '@nestjs/common';
import { SHOP_CONFIG, type ShopConfig } from '../config.js';
import { Database } from './database.js';
import { migrate } from './migrate.js';

/** The database client, for every module. */
@Global()
@Module({ providers: [Database], exports: [Database] })
export class DatabaseModule implements OnModuleInit {
  constructor(@Inject(SHOP_CONFIG) private readonly config: ShopConfig) {}

  // The cache installs its triggers, warms up and builds its filter at bootstrap, which comes after this.
  onModuleInit(): Promise<void> {
    return migrate(this.config.databaseUrl);
  }
}
