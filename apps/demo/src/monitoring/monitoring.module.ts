import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { CacheGuardPrometheusModule } from 'nestjs-cache-guard/prometheus';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { HealthController } from './health.controller.js';
import { MetricsController } from './metrics.controller.js';

/** Health and metrics. */
@Module({
  imports: [TerminusModule.forRoot({ logger: false }), CacheGuardPrometheusModule.register()],
  controllers: [HealthController, MetricsController],
  providers: [CacheGuardHealthIndicator],
})
export class MonitoringModule {}
