import { Global, Module } from '@nestjs/common';
import { Database } from './database.js';
import { QueryMeter } from '../../../lab/src/shop/query-meter.js';

/** The database client, for every module. */
@Global()
@Module({ providers: [Database, QueryMeter], exports: [Database, QueryMeter] })
export class DatabaseModule {}
