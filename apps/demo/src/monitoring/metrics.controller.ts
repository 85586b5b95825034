import { Controller, Get, Header } from '@nestjs/common';
import { ApiOperation } from '@nestjs/swagger';
import { register } from 'prom-client';

/** What prom-client's default registry holds, for Prometheus. */
@Controller('metrics')
export class MetricsController {
  @Get()
  @Header('Content-Type', register.contentType)
  @Header('Cache-Control', 'no-store')
  @ApiOperation({
    summary: 'Prometheus metrics',
    description: 'Those of the cache. `npm start` adds `shop_database_queries_total`.',
  })
  metrics(): Promise<string> {
    return register.metrics();
  }
}
