import { Inject, Injectable } from '@nestjs/common';
import { CacheGuardService } from 'nestjs-cache-guard';
import type pg from 'pg';
import { SHOP_CONFIG, type ShopConfig } from '../../../demo/src/config.js';
import { Database } from '../../../demo/src/database/database.js';
import { QueryMeter } from './query-meter.js';

/** The shop's database client, with every query sent through the meter. */
@Injectable()
export class MeteredDatabase extends Database {
  constructor(
    @Inject(SHOP_CONFIG) config: ShopConfig,
    cache: CacheGuardService,
    private readonly meter: QueryMeter,
  ) {
    super(config, cache);
  }

  protected override send<Row extends object>(
    to: pg.Pool | pg.PoolClient,
    text: string,
    values: unknown[] = [],
  ): Promise<Row[]> {
    return this.meter.measure(text, values, () => super.send<Row>(to, text, values));
  }
}
