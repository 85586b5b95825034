import { Module, type DynamicModule } from '@nestjs/common';
import { SLOW_QUERIES, type SlowQueries } from './metered-database.js';
import { Probe } from './probe.js';
import { QueryMeter } from './query-meter.js';

/** What the lab measures a shop with, for every module. */
@Module({})
export class InstrumentsModule {
  static register(slowQueries: SlowQueries): DynamicModule {
    return {
      module: InstrumentsModule,
      global: true,
      providers: [Probe, QueryMeter, { provide: SLOW_QUERIES, useValue: slowQueries }],
      exports: [Probe, QueryMeter, SLOW_QUERIES],
    };
  }
}
