import { Module } from '@nestjs/common';
import { CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule } from 'nestjs-cache-guard/postgres';
import { SHOP_CONFIG, type ShopConfig } from './config.js';
import { ConfigModule } from './config.module.js';
import { DatabaseModule } from './database/database.module.js';
import { MonitoringModule } from './monitoring/monitoring.module.js';
import { PRODUCT_IDS } from './products/cache-names.js';
import { ProductsModule } from './products/products.module.js';
import { StockModule } from './stock/stock.module.js';

/** The product API. */
@Module({
  imports: [
    ConfigModule,
    CacheGuardModule.forRootAsync({ inject: [SHOP_CONFIG], useFactory: (config: ShopConfig) => config.cache }),
    CacheGuardPostgresModule.registerAsync({
      inject: [SHOP_CONFIG],
      useFactory: (config: ShopConfig) => ({
        connection: config.databaseUrl,
        install: true,
        // An entry goes when the rows that it read change, whether this API changed them or someone's SQL.
        track: true,
        tables: { products: { columns: ['id'], addTo: { bloom: PRODUCT_IDS, id: (row) => row.id } } },
      }),
    }),
    DatabaseModule,
    ProductsModule,
    StockModule,
    MonitoringModule,
  ],
})
export class AppModule {}
