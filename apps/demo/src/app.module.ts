import { Module, type DynamicModule } from '@nestjs/common';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { SHOP_CONFIG, type ShopConfig } from './config.js';
import { DatabaseModule } from './database/database.module.js';
import { MonitoringModule } from './monitoring/monitoring.module.js';
import { ProductsModule } from './products/products.module.js';
import { StockModule } from './stock/stock.module.js';

/** The product API. */
@Module({})
export class ShopModule {
  static register(config: ShopConfig, extras: DynamicModule[]): DynamicModule {
    return {
      module: ShopModule,
      global: true,
      imports: [
        CacheGuardModule.forRoot(config.cache),
        DatabaseModule,
        ProductsModule,
        StockModule,
        MonitoringModule.register(),
        ...extras,
      ],
      providers: [{ provide: SHOP_CONFIG, useValue: config }],
      exports: [SHOP_CONFIG],
    };
  }
}
