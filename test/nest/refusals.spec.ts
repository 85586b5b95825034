import { describe, expect, it } from '@jest/globals';
import { Catch, Controller, Get, HttpException, Injectable, Post, UseFilters } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { Cacheable, CacheGuardError, CacheGuardService } from 'nestjs-cache-guard';
import { until } from '../support/until.js';
import { gate, PLATFORMS, serve } from './harness.js';

/** One load is allowed, and the next only 20 seconds later. */
const ONE_LOAD = { rateLimit: { perSecond: 0.05, burst: 1 }, unless: () => true };

@Injectable()
class Stock {
  @Cacheable(ONE_LOAD)
  async count() {
    return 1;
  }
}

function filterOf(...types: any[]) {
  @Catch(...types)
  class Filter {
    catch(error: any, host: any) {
      const status = error instanceof HttpException ? error.getStatus() : 500;
      host.getArgByIndex(1).status(status).send({ caught: error.constructor.name });
    }
  }
  return Filter;
}

@Controller()
class Shop {
  constructor(
    private readonly stock: Stock,
    private readonly cache: CacheGuardService,
  ) {}

  @Get('route')
  @Cacheable({ ...ONE_LOAD, scope: 'public' })
  async route() {
    return 1;
  }

  @Get('provider')
  provider() {
    return this.stock.count();
  }

  @Post('service')
  service() {
    return this.cache.getOrLoad('key', () => 1, ONE_LOAD);
  }

  @Get('filtered')
  @UseFilters(filterOf())
  filtered() {
    return this.stock.count();
  }

  @Get('misuse')
  misuse() {
    return this.cache.getOrLoad('key', () => 1, { ttl: 'soon' });
  }
}

describe.each(PLATFORMS)('a refusal on %s', (platform) => {
  async function refused(method: string, path: string, filter?: any) {
    const providers = filter ? [Stock, { provide: APP_FILTER, useClass: filter }] : [Stock];
    const { call } = await serve(platform, { controllers: [Shop], providers });
    await call(method, path);
    const { status, headers, body } = await call(method, path);
    return { status, retryAfter: Number(headers['retry-after']), body };
  }

  it.each([
    ['GET', '/route'],
    ['GET', '/provider'],
    ['POST', '/service'],
  ])('is a 503 with Retry-After from %s %s', async (method, path) => {
    const { status, retryAfter, body } = await refused(method, path);
    expect([status, body]).toEqual([503, { statusCode: 503, message: 'Service Unavailable', code: 'RATE_LIMITED' }]);
    expect(retryAfter).toBeGreaterThan(1);
    expect(retryAfter).toBeLessThanOrEqual(20);
  });

  it.each([
    ['a global catch-all filter', '/provider', filterOf()],
    ['a global filter of HTTP exceptions', '/route', filterOf(HttpException)],
    ['the route’s own filter', '/filtered', undefined],
  ])('reaches %s as a 503', async (_name, path, filter) => {
    const { status, retryAfter, body } = await refused('GET', path, filter);
    expect([status, retryAfter > 1, body]).toEqual([503, true, { caught: 'ServiceUnavailableException' }]);
  });

  it('reaches a filter that asks for CacheGuardError as it is', async () => {
    expect((await refused('GET', '/route', filterOf(CacheGuardError))).body).toEqual({ caught: 'CacheGuardError' });
  });

  it('is not what misuse becomes', async () => {
    expect(await refused('GET', '/misuse')).toMatchObject({ status: 500, retryAfter: NaN });
  });

  it('leaves nothing of a timed-out response in the cache', async () => {
    const load = gate();
    let loads = 0;
    @Controller()
    class Slow {
      @Get()
      @Cacheable({ scope: 'public', timeout: '1s' })
      async read() {
        if (++loads === 1) await load.opened;
        return 'done';
      }
    }
    const { get, clock } = await serve(platform, { controllers: [Slow] });
    const first = get('/');
    await until(() => loads === 1);
    await clock.advance('1s');
    expect(await first).toMatchObject({ status: 503, body: { code: 'TIMEOUT' } });
    load.open();

    const later = await get('/');
    expect([later.status, later.text, later.headers['retry-after']]).toEqual([200, 'done', undefined]);
  });
});
