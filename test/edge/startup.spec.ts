import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Injectable, Ip, Post, Scope, UseGuards } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Cacheable, type CacheableOptions } from 'nestjs-cache-guard';
import { PLATFORMS, serve, start, type Setup } from '../nest/harness.js';
import { EDGE, items, serveEdge } from './site.js';

@Injectable()
class Doorman {
  canActivate = (context: any) => context.switchToHttp().getRequest().headers.authorization !== 'banned';
}

const GUARDED: Record<string, (options: CacheableOptions) => Setup> = {
  'the method': (options) => items(options, UseGuards(Doorman)),
  'the class'(options) {
    const { controllers } = items(options);
    UseGuards(new Doorman())(controllers[0]!);
    return { controllers };
  },
  APP_GUARD: (options) => ({ ...items(options), providers: [{ provide: APP_GUARD, useClass: Doorman }] }),
  'a request-scoped APP_GUARD': (options) => ({
    ...items(options),
    providers: [{ provide: APP_GUARD, useClass: Doorman, scope: Scope.REQUEST }],
  }),
  useGlobalGuards: (options) => ({ ...items(options), configure: (app) => app.useGlobalGuards(new Doorman()) }),
};

describe.each(PLATFORMS)('edge and guards, on %s', (platform) => {
  it.each(Object.keys(GUARDED))('stops start-up for a guard of %s', async (kind) => {
    await expect(serve(platform, GUARDED[kind]!({}))).rejects.toThrow(/Items\.one.*skip the guard Doorman.*skipGuards/);
  });

  it.each(Object.keys(GUARDED))('skips a guard of %s when told to, for anonymous requests alone', async (kind) => {
    const { get, warm } = await serveEdge(platform, GUARDED[kind]!({ edge: { skipGuards: true } }));
    await warm('/items/1');
    expect((await get('/items/1', { authorization: 'banned' })).status).toBe(403);
  });

  it('keeps nothing once a global guard has been added after start-up', async () => {
    const { app, expectNeverKept, logs } = await serveEdge(platform, items());
    app.useGlobalGuards(new Doorman());
    await expectNeverKept('/items/1');
    expect(logs).toEqual([expect.stringContaining('skip the guard Doorman')]);
  });
});

describe('edge in the wrong place', () => {
  @Controller()
  class Search {
    @Post()
    @Cacheable({ ...EDGE, key: () => 'search' })
    search() {}
  }

  @Controller()
  class Address {
    @Get()
    @Cacheable(EDGE)
    address(@Ip() ip: string) {
      return ip;
    }
  }

  @Injectable()
  class Provider {
    @Cacheable({ edge: true })
    async find() {}
  }

  it.each<[string, Setup]>([
    ["Set scope: 'public'", items({ scope: undefined })],
    ["Set scope: 'public'", items({ scope: () => 'ann' })],
    ['only for GET routes', { controllers: [Search] }],
    ['only for GET routes', { providers: [Provider] }],
    ['takes @Ip', { controllers: [Address] }],
    ['"edge.skipGuard"', items({ edge: { skipGuard: true } as any })],
  ])('stops start-up: %s', (message, setup) => expect(start(setup)).rejects.toThrow(message));

  it('starts in an app that has no HTTP server', async () => {
    expect((await start(items())).logs).toEqual([]);
  });
});
