import { Module } from '@nestjs/common';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { SHOP_CONFIG, type ShopConfig } from './config.js';
import { ConfigModule } from './config.module.js';
import { DatabaseModule } from './database/database.module.js';
import { MonitoringModule } from './monitoring/monitoring.module.js';
import { ProductsModule } from './products/products.module.js';
import { StockModule } from './stock/stock.module.js';

/** The product API. */
@Module({
  imports: [
    ConfigModule,
    CacheGuardModule.forRootAsync({ inject: [SHOP_CONFIG], useFactory: (config: ShopConfig) => config.cache }),
    DatabaseModule,
    ProductsModule,
    StockModule,
    MonitoringModule,
  ],
})
export class AppModule {}
