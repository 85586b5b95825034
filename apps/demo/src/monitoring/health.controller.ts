import { Controller, Get } from '@nestjs/common';
import { ApiOperation } from '@nestjs/swagger';
import { HealthCheck, HealthCheckService, HealthIndicatorService } from '@nestjs/terminus';
import type { HealthCheckResult, HealthIndicatorResult } from '@nestjs/terminus';
import { CacheGuardHealthIndicator } from 'nestjs-cache-guard/terminus';
import { Database } from '../database/database.js';

/** For monitors and load balancers. */
@Controller('health')
export class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly indicators: HealthIndicatorService,
    private readonly cache: CacheGuardHealthIndicator,
    private readonly database: Database,
  ) {}

  @Get()
  @HealthCheck()
  @ApiOperation({ summary: 'How the cache and the database stand' })
  check(): Promise<HealthCheckResult> {
    return this.health.check([() => this.cache.isHealthy('cache'), () => this.pingDatabase()]);
  }

  /** Leaves the database out: while it is down, instances that can answer from the cache should keep their traffic. */
  @Get('ready')
  @HealthCheck()
  @ApiOperation({ summary: 'Whether this instance has warmed its cache' })
  ready(): Promise<HealthCheckResult> {
    return this.health.check([() => this.cache.isReady('cache')]);
  }

  private pingDatabase(): Promise<HealthIndicatorResult> {
    const indicator = this.indicators.check('database');
    return this.database.query('SELECT 1').then(
      () => indicator.up(),
      () => indicator.down(),
    );
  }
}
