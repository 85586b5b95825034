import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { CacheGuardService } from 'nestjs-cache-guard';
import pg from 'pg';
import { SHOP_CONFIG, type ShopConfig } from '../../../demo/src/config.js';
import { Database } from '../../../demo/src/database/database.js';
import { QueryMeter } from './query-meter.js';

/** The injection token of {@link SlowQueries}. */
export const SLOW_QUERIES = Symbol('SLOW_QUERIES');

/** Stands in for a slow database, by holding back each query that is not part of a transaction. */
export interface SlowQueries {
  ms: number;
  /** It keeps one of the pool's connections meanwhile, so the pool limits how many run. */
  holdConnection?: boolean;
}

/** The shop's database client, with every query sent through the meter. */
@Injectable()
export class MeteredDatabase extends Database {
  constructor(
    @Inject(SHOP_CONFIG) config: ShopConfig,
    cache: CacheGuardService,
    private readonly meter: QueryMeter,
    @Inject(SLOW_QUERIES) private readonly slow: SlowQueries,
  ) {
    super(config, cache);
  }

  protected override send<Row extends object>(
    to: pg.Pool | pg.PoolClient,
    text: string,
    values: unknown[] = [],
  ): Promise<Row[]> {
    return this.meter.measure(text, values, async () => {
      // PGlite has one session, so a transaction that was held back would stop every client.
      if (this.slow.ms === 0 || !(to instanceof pg.Pool)) return super.send<Row>(to, text, values);
      const held = this.slow.holdConnection ? await to.connect() : undefined;
      await sleep(this.slow.ms);
      return super.send<Row>(held ?? to, text, values).finally(() => held?.release());
    });
  }
}
