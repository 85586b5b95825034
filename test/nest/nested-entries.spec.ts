import { describe, expect } from '@jest/globals';
import { Controller, Get, Injectable, Param, Put, UseInterceptors } from '@nestjs/common';
import { Cacheable, CacheEvict, CacheGuardInterceptor, CachePut } from 'nestjs-cache-guard';
import { withSharedRedis } from '../support/fleet.js';
import { redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { PLATFORMS, serve } from './harness.js';

let price = 0;

@Injectable()
class Prices {
  @Cacheable({ key: 'price', tags: ['prices'] })
  async find() {
    return price;
  }

  @CacheEvict({ key: 'price' })
  async evictKey() {
    price++;
  }

  @CacheEvict({ tags: ['prices'] })
  async evictTag() {
    price++;
  }

  @CachePut({ key: 'price', tags: ['prices'] })
  async put() {
    return ++price;
  }
}

const WRITES = ['evictKey', 'evictTag', 'put'] as const;

@Controller()
class Pages {
  constructor(private readonly prices: Prices) {}

  @Get('public')
  @Cacheable({ scope: 'public' })
  async shared() {
    return { price: await this.prices.find() };
  }

  @Get('private')
  @Cacheable()
  async own() {
    return { price: await this.prices.find() };
  }

  @Put('price/:write')
  async raise(@Param('write') write: (typeof WRITES)[number]) {
    await this.prices[write]();
  }
}

@Controller()
@UseInterceptors(CacheGuardInterceptor)
class InterceptedPages {
  constructor(private readonly prices: Prices) {}

  @Get('intercepted')
  async page() {
    return { price: await this.prices.find() };
  }
}

describe('a route built from a cached provider', () => {
  const scenario = withSharedRedis(startSingle, { concurrent: false });

  for (const platform of PLATFORMS) {
    for (const path of ['/public', '/private', '/intercepted']) {
      scenario(`goes with the provider's entry on both instances: ${path} on ${platform}`, async (fleet) => {
        const options = { redis: redisOption(fleet.topology.address), namespace: fleet.namespace };
        const setup = { controllers: [Pages, InterceptedPages], providers: [Prices], options };
        const [a, b] = [await serve(platform, setup), await serve(platform, setup)];
        const visit = async ({ get }: typeof a) => {
          const { body, cache } = await get(path, { host: 'shop.test', authorization: 'ann' });
          return [body.price, cache];
        };
        const expectNewPage = async () =>
          expect([await visit(b), await visit(a), await visit(b)]).toEqual([
            [price, 'MISS'],
            [price, expect.any(String)],
            [price, 'HIT'],
          ]);

        await expectNewPage();
        for (const write of WRITES) {
          let heard = false;
          b.cache.events.subscribe(({ type }) => (heard ||= type === 'invalidation'));
          await a.call('PUT', `/price/${write}`);
          await until(() => heard);
          await expectNewPage();
        }
      });
    }
  }
});
