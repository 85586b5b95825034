import { Controller, Get, Header } from '@nestjs/common';
import { Counter, Registry } from 'prom-client';
import { QueryMeter } from '../../../lab/src/shop/query-meter.js';

/** The cache's metrics and the database client's own count, for Prometheus. */
@Controller('metrics')
export class MetricsController {
  constructor(
    private readonly registry: Registry,
    meter: QueryMeter,
  ) {
    const queries = new Counter({
      name: 'shop_database_queries_total',
      help: 'Queries sent to the database, counted at its client.',
      registers: [registry],
    });
    meter.ended.subscribe(() => queries.inc());
  }

  @Get()
  @Header('Content-Type', Registry.PROMETHEUS_CONTENT_TYPE)
  @Header('Cache-Control', 'no-store')
  metrics(): Promise<string> {
    return this.registry.metrics();
  }
}
