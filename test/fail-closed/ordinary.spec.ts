import { describe, expect, it } from '@jest/globals';
import { Inject, Injectable, SetMetadata } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Query, Resolver } from '@nestjs/graphql';
import { Test } from '@nestjs/testing';
import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
import { start } from '../nest/harness.js';

describe('start-up goes on, and the method is cached', () => {
  it("if a resolver's helper has a decorator of the app's own", async () => {
    let loads = 0;
    @Resolver()
    class Prices {
      @Query()
      prices() {
        return this.rate();
      }

      @SetMetadata('timed', true)
      @Cacheable()
      async rate() {
        return ++loads;
      }
    }
    const prices = (await start({ providers: [Prices] })).get(Prices);
    expect([await prices.rate(), await prices.rate()]).toEqual([1, 1]);
  });

  it("if a decorator below it gives its wrapper an enumerable name, as Sentry's do", async () => {
    const Traced: MethodDecorator = (_target, name, descriptor: PropertyDescriptor) => {
      const method = descriptor.value;
      descriptor.value = function (...args: unknown[]) {
        return method.apply(this, args);
      };
      Object.defineProperty(descriptor.value, 'name', { value: name, enumerable: true, writable: true });
    };
    let loads = 0;
    @Injectable()
    class Prices {
      @Cacheable()
      @Traced
      async rate() {
        return ++loads;
      }
    }
    const prices = (await start({ providers: [Prices] })).get(Prices);
    expect([await prices.rate(), await prices.rate(), prices.rate.name]).toEqual([1, 1, 'rate']);
  });

  it('if a test overrides REQUEST', async () => {
    let loads = 0;
    @Injectable()
    class Accounts {
      constructor(@Inject(REQUEST) private readonly request: any) {}

      @Cacheable({ scope: 'public' })
      async me() {
        return [this.request.user, ++loads];
      }
    }
    const module = await Test.createTestingModule({ imports: [CacheGuardModule.forRoot()], providers: [Accounts] })
      .overrideProvider(REQUEST)
      .useValue({ user: 'ann' })
      .compile();
    await module.init();
    const accounts = await module.resolve(Accounts);
    const results = [await accounts.me(), await accounts.me()];
    await module.close();
    expect(results).toEqual([
      ['ann', 1],
      ['ann', 1],
    ]);
  });
});
