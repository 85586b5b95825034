import { Module } from '@nestjs/common';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule } from 'nestjs-cache-guard/postgres';
import { SHOP_CONFIG, type ShopConfig } from './config.js';
import { ConfigModule } from './config.module.js';
import { DatabaseModule } from './database/database.module.js';
import { MonitoringModule } from './monitoring/monitoring.module.js';
import { ProductsModule } from './products/products.module.js';
import { WATCHED_TABLES } from './products/watched-tables.js';
import { StockModule } from './stock/stock.module.js';

/** The product API. */
@Module({
  imports: [
    ConfigModule,
    CacheGuardModule.forRootAsync({ inject: [SHOP_CONFIG], useFactory: (config: ShopConfig) => config.cache }),
    CacheGuardPostgresModule.registerAsync({
      inject: [SHOP_CONFIG],
      useFactory: (config: ShopConfig) => ({ connection: config.databaseUrl, install: true, tables: WATCHED_TABLES }),
    }),
    DatabaseModule,
    ProductsModule,
    StockModule,
    MonitoringModule,
  ],
})
export class AppModule {}
