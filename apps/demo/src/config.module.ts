import { Global, Module } from '@nestjs/common';
import { readConfig, SHOP_CONFIG } from './config.js';

/** The settings, for every module. */
@Global()
@Module({ providers: [{ provide: SHOP_CONFIG, useFactory: () => readConfig(process.env) }], exports: [SHOP_CONFIG] })
export class ConfigModule {}
