import { Controller, Get, Header } from '@nestjs/common';
import { register } from 'prom-client';

/** What prom-client's default registry holds, for Prometheus. */
@Controller('metrics')
export class MetricsController {
  @Get()
  @Header('Content-Type', register.contentType)
  @Header('Cache-Control', 'no-store')
  metrics(): Promise<string> {
    return register.metrics();
  }
}
