import { Injectable } from '@nestjs/common';
import type { NextFunction, Request, Response } from 'express';
import { CacheGuardService, type HotKey, type Stats } from 'nestjs-cache-guard';
import { QueryMeter } from './query-meter.js';

const LATENCIES_KEPT = 1000;

const COUNTED = [
  'requests',
  'errors',
  'queries',
  'memoryHits',
  'redisHits',
  'staleHits',
  'standIns',
  'bloomRejections',
  'misses',
] as const;

/** A number for each thing counted. */
export type Counts = Record<(typeof COUNTED)[number], number>;

/** What one instance did since its last sample, and how it stands now. */
export interface Sample {
  counts: Counts;
  /** The time that the counts cover. */
  seconds: number;
  latenciesMs: number[];
  redis: Stats['redis'];
  breakers: Stats['names'][string]['breaker'][];
  hotKeys: HotKey[];
}

/** Watches one instance's requests, queries and cache. */
@Injectable()
export class Probe {
  private requests = 0;
  private errors = 0;
  private latenciesMs: number[] = [];
  private sampledAt = performance.now();
  private previous: Counts | undefined;

  constructor(
    private readonly cache: CacheGuardService,
    private readonly meter: QueryMeter,
  ) {}

  readonly middleware = (_request: Request, response: Response, next: NextFunction): void => {
    const startedAt = performance.now();
    this.requests++;
    response.once('close', () => {
      // An unfinished response is one whose client gave up.
      if (response.statusCode >= 500 || !response.writableEnded) this.errors++;
      if (this.latenciesMs.length < LATENCIES_KEPT) this.latenciesMs.push(performance.now() - startedAt);
    });
    next();
  };

  sample(): Sample {
    const stats = this.cache.stats();
    const totals: Counts = { ...stats, requests: this.requests, errors: this.errors, queries: this.meter.total };
    const counts = countEach((name) => totals[name] - (this.previous?.[name] ?? 0));
    this.previous = totals;
    const seconds = (performance.now() - this.sampledAt) / 1000;
    this.sampledAt = performance.now();
    return {
      counts,
      seconds,
      latenciesMs: this.latenciesMs.splice(0),
      redis: stats.redis,
      breakers: Object.values(stats.names).map(({ breaker }) => breaker),
      hotKeys: this.cache.hotKeys(10),
    };
  }
}

/** Makes counts from a function of their names. */
export function countEach(count: (name: keyof Counts) => number): Counts {
  return Object.fromEntries(COUNTED.map((name) => [name, count(name)])) as Counts;
}
