import { Module, type DynamicModule } from '@nestjs/common';
import { Probe } from './probe.js';
import { QueryMeter } from './query-meter.js';

/** What the lab measures a shop with, for every module. */
@Module({})
export class InstrumentsModule {
  static register(queryDelayMs: number): DynamicModule {
    return {
      module: InstrumentsModule,
      global: true,
      providers: [Probe, { provide: QueryMeter, useValue: new QueryMeter(queryDelayMs) }],
      exports: [Probe, QueryMeter],
    };
  }
}
