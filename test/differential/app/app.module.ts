import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { ClsModule } from 'nestjs-cls';
import { DataSource } from 'typeorm';
import { AccountController } from './account.controller.js';
import { openDatabase } from './database.js';
import { CacheGuardModule } from './library.js';
import { NotFoundFilter } from './not-found.filter.js';
import { NotesController } from './notes.controller.js';
import { PrivateController } from './private.controller.js';
import { ProductsController } from './products.controller.js';
import { ProductsService } from './products.service.js';
import { settings, verifying } from './settings.js';
import { ShopController } from './shop.controller.js';
import { currentTenant } from './tenant.js';
import { UsersController } from './users.controller.js';
import { UsersService } from './users.service.js';

// What release 0.1.0 refuses at start-up.
const NEWER = settings.cache === '0.1.0' ? [] : [PrivateController];

/** A shop for several tenants, with the cache on its default settings. */
@Module({
  imports: [
    ClsModule.forRoot({
      global: true,
      middleware: {
        mount: true,
        setup(cls, { headers }) {
          cls.set('tenant', headers.host.split('.')[0]);
          cls.set('language', headers['accept-language']);
        },
      },
    }),
    CacheGuardModule.forRoot({ namespace: 'shop', redis: settings.redis, partition: currentTenant, ...verifying() }),
  ],
  controllers: [AccountController, NotesController, ProductsController, ShopController, UsersController, ...NEWER],
  providers: [
    ProductsService,
    UsersService,
    { provide: DataSource, useFactory: openDatabase },
    { provide: APP_FILTER, useClass: NotFoundFilter },
  ],
})
export class AppModule {}
