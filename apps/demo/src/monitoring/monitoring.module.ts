import { Module, type DynamicModule } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { CacheGuardPrometheusModule } from 'nestjs-cache-guard/prometheus';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { Registry } from 'prom-client';
import { HealthController } from './health.controller.js';
import { MetricsController } from './metrics.controller.js';
import { Probe } from '../../../lab/src/shop/probe.js';

/** Health, metrics, and the probe that feeds the dashboard. */
@Module({})
export class MonitoringModule {
  static register(): DynamicModule {
    const registry = new Registry();
    return {
      module: MonitoringModule,
      global: true,
      imports: [TerminusModule.forRoot({ logger: false }), CacheGuardPrometheusModule.register({ registry })],
      controllers: [HealthController, MetricsController],
      providers: [CacheGuardHealthIndicator, Probe, { provide: Registry, useValue: registry }],
      exports: [Probe],
    };
  }
}
