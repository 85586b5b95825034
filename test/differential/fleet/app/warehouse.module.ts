import { Module, type MiddlewareConsumer } from '@nestjs/common';
import { ClsModule } from 'nestjs-cls';
import { Sequelize } from 'sequelize';
import { DataSource } from 'typeorm';
import { CacheGuardModule } from '../../app/library.js';
import { verifying } from '../../app/settings.js';
import { asUser } from './context.js';
import { openSequelize, openTypeOrm } from './entities.js';
import { ItemsService } from './items.service.js';
import { LabelsController, LabelsService } from './labels.controller.js';
import { MovesService } from './moves.service.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';
import { QuotesService } from './quotes.service.js';
import { ReadsController } from './reads.controller.js';
import { settings } from './settings.js';
import { StockService } from './stock.service.js';
import { Tasks, TasksController } from './tasks.js';

/** A warehouse that runs as several instances, on real databases. */
@Module({
  imports: [
    ClsModule.forRoot({
      global: true,
      middleware: {
        mount: true,
        generateId: true,
        setup: (cls, { headers }) => cls.set('tenant', headers['x-tenant']),
      },
    }),
    // A busy machine must not pass for an outage, during which the instances may differ.
    CacheGuardModule.forRoot({ namespace: 'warehouse', redis: settings.redis, redisTimeout: '5s', ...verifying() }),
  ],
  controllers: [LabelsController, OrdersController, ReadsController, TasksController],
  providers: [
    ItemsService,
    LabelsService,
    MovesService,
    OrdersService,
    QuotesService,
    StockService,
    Tasks,
    { provide: DataSource, useFactory: openTypeOrm },
    { provide: Sequelize, useFactory: openSequelize },
  ],
})
export class WarehouseModule {
  configure(consumer: MiddlewareConsumer): void {
    const signIn = (request: any, _response: unknown, next: () => void) => asUser(request.headers['x-user'], next);
    consumer.apply(signIn).forRoutes('{*path}');
  }
}
