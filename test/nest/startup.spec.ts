import { describe, expect, it } from '@jest/globals';
import { All, Controller, Delete, Get, Inject, Injectable, Next, Param, Post, Req, Res } from '@nestjs/common';
import { Scope, Sse, StreamableFile } from '@nestjs/common';
import { REQUEST } from '@nestjs/core';
import { Args, Context, Info, Mutation, Query, Subscription } from '@nestjs/graphql';
import { Ctx, EventPattern, MessagePattern } from '@nestjs/microservices';
import * as library from 'nestjs-cache-guard';
import { BloomSource, Cacheable, CacheableMany, CacheEvict, CachePut } from 'nestjs-cache-guard';
import { of } from 'rxjs';
import { command, redisOption } from '../support/redis-address.js';
import { startSingle } from '../support/topologies.js';
import { until } from '../support/until.js';
import { compile, start, type Setup } from './harness.js';

interface Case {
  on?: any[];
  params?: any[];
  returns?: unknown;
  perRequest?: boolean;
  options?: Setup['options'];
}

/** Starts an app whose one class has a method with these decorators, as the compiler would apply them. */
function boot(decorator: any, { on = [], params = [], returns = Promise, perRequest, options }: Case = {}) {
  @Controller({ scope: perRequest ? Scope.REQUEST : Scope.DEFAULT })
  class Subject {
    async method() {}
  }
  const { prototype } = Subject;
  params.forEach((param, index) => param?.(prototype, 'method', index));
  const types = [Reflect.metadata('design:paramtypes', params), Reflect.metadata('design:returntype', returns)];
  const descriptor = Object.getOwnPropertyDescriptor(prototype, 'method');
  Object.defineProperty(
    prototype,
    'method',
    Reflect.decorate([...on, decorator, ...types], prototype, 'method', descriptor),
  );
  return start({ controllers: [Subject], options });
}

const key = () => 'key';
const warm = () => [];
const GET = [Get()];
const PASSTHROUGH = [Res({ passthrough: true })];
const QUERY = [Query(() => String)];

describe('start-up', () => {
  it.each<[string, unknown, Case, RegExp]>([
    ['a mutation', Cacheable(), { on: [Mutation(() => String)] }, /skip this mutation.*@CacheEvict/],
    ['a subscription', Cacheable(), { on: [Subscription(() => String)] }, /never completes/],
    ['an event handler', Cacheable(), { on: [EventPattern('e')] }, /skip this event handler/],
    ['a DELETE route', Cacheable({ key }), { on: [Delete()] }, /DELETE route; only GET/],
    ['a route for all verbs', Cacheable(), { on: [All()] }, /only GET/],
    ['a POST route with no key', Cacheable(), { on: [Post()] }, /give it a "key"/],
    ['a constant key with a parameter', Cacheable({ key: 'k' }), { params: [undefined] }, /constant.*function/],
    ['a constant key with @Param', Cacheable({ key: 'k' }), { on: GET, params: [Param('id')] }, /constant/],
    ['a public @Req with no key', Cacheable({ scope: 'public' }), { on: GET, params: [Req()] }, /Give it a "key"/],
    ['a scoped @Res with no key', Cacheable({ scope: key }), { on: GET, params: PASSTHROUGH }, /Give it a "key"/],
    ['@Context with no key', Cacheable(), { on: QUERY, params: [Args('id'), Context()] }, /Give it a "key"/],
    ['@Info with no key', Cacheable(), { on: QUERY, params: [Info()] }, /Give it a "key"/],
    ['a plain context with no key', Cacheable(), { on: QUERY, params: Array(3).fill(undefined) }, /Give it a "key"/],
    ['@Ctx with no key', Cacheable(), { on: [MessagePattern('m')], params: [Ctx()] }, /Give it a "key"/],
    ['@Res without passthrough', Cacheable({ key }), { on: GET, params: [Res()] }, /passthrough: true/],
    ['@Next', Cacheable({ key }), { on: GET, params: [Next()] }, /sends its own response/],
    ['@Sse', Cacheable(), { on: [Sse()] }, /stream/],
    ['a declared StreamableFile', Cacheable(), { on: GET, returns: StreamableFile }, /stream/],
    ['a refresh with @Res', Cacheable({ key, logicalTtl: 1 }), { on: GET, params: PASSTHROUGH }, /@Res.*'mutex'/],
    ['softTimeout with @Res', Cacheable({ key, softTimeout: 1 }), { on: GET, params: PASSTHROUGH }, /softTimeout/],
    [
      'an inherited refresh on a request-scoped class',
      Cacheable({ scope: 'public' }),
      { perRequest: true, options: { defaults: { logicalTtl: '1s' } } },
      /request-scoped.*'mutex'/,
    ],
    ['warm on a private route', Cacheable({ warm }), { on: GET }, /"warm".*scope: 'public'/],
    ['refresh-ahead on a scoped route', Cacheable({ strategy: 'refresh-ahead', scope: key }), { on: GET }, /'public'/],
    ['a request-scoped provider with no scope', Cacheable(), { perRequest: true }, /Set "scope"/],
    ['a scope with no request', Cacheable({ scope: 'private' }), {}, /no request.*"partition"/],
    ['a synchronous method', Cacheable(), { returns: Boolean }, /Make it async/],
    ['a synchronous write', CacheEvict({ all: true }), { returns: Number }, /Make it async/],
    ['an unknown option', Cacheable({ tll: 5 } as any), {}, /"tll" .* is 5: there is no such option/],
    ['a bad duration', Cacheable({ ttl: 'soon' }), {}, /"ttl" .* is 'soon'/],
    ['a bad scope', Cacheable({ scope: 'user' as any }), { on: GET }, /"scope" .* is 'user'/],
    ['options that are no object', Cacheable('5m' as any), {}, /must be an object/],
    ['a constant key on a batch', CacheableMany({ key: 'k' as any }), {}, /"key" .* a function/],
    ['a batch as a route', CacheableMany(), { on: GET }, /Move it to the provider/],
    ['an eviction of nothing', CacheEvict({}), {}, /nothing to evict/],
    ['a policy on an eviction', CacheEvict({ all: true, ttl: 1 } as any), {}, /"ttl"/],
    ['a put with no key', CachePut({} as any), {}, /"key" .* required/],
    ['a filter with no capacity', BloomSource('ids', {} as any), {}, /"capacity"/],
    ['a request-scoped filter source', BloomSource('ids', { capacity: 1 }), { perRequest: true }, /singleton/],
  ])('stops for %s, naming the method and the cure', async (_name, decorator, given, cure) => {
    const error = await boot(decorator, given).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(library.CacheGuardError);
    expect(error.message).toContain('Subject.method');
    expect(error.message).toMatch(cure);
  });

  it.each<[string, unknown, Case]>([
    ['a POST search with a key', Cacheable({ key }), { on: [Post()] }],
    ['@Req with a key, also when refreshed', Cacheable({ key, logicalTtl: 1 }), { on: GET, params: [Req()] }],
    ['a constant key with only @Res', Cacheable({ key: 'k' }), { on: GET, params: PASSTHROUGH }],
    ['a private @Req with a constant key', Cacheable({ key: 'me' }), { on: GET, params: [Req()] }],
    ['a synchronous route', Cacheable(), { on: GET, returns: String }],
    ['warm under public defaults', Cacheable({ warm }), { on: GET, options: { defaults: { scope: 'public' } } }],
    ['a provider under private defaults', Cacheable(), { options: { defaults: { scope: 'private' } } }],
  ])('allows %s', async (_name, decorator, given) => {
    await expect(boot(decorator, given)).resolves.toBeDefined();
  });

  it('notices a class that is request-scoped only through what it injects', async () => {
    @Injectable()
    class Bubbled {
      constructor(@Inject(REQUEST) readonly request: unknown) {}

      @Cacheable()
      async mine() {}
    }
    await expect(start({ providers: [Bubbled] })).rejects.toThrow(/Bubbled\.mine: its class is request-scoped/);
  });

  it('stops for a second forRoot', async () => {
    await expect(start({ imports: [library.CacheGuardModule.forRoot()] })).rejects.toThrow(/registered twice/);
  });

  it('stops for two sources of one filter', async () => {
    @Injectable()
    class Twice {
      @BloomSource('ids', { capacity: 1 }) first() {
        return [];
      }
      @BloomSource('ids', { capacity: 1 }) second() {
        return [];
      }
    }
    await expect(start({ providers: [Twice] })).rejects.toThrow(/Twice\.second: there is another source/);
  });

  it('refuses a method with no declared type once it has returned neither a Promise nor a declared Observable', async () => {
    @Injectable()
    class Undeclared {
      @Cacheable({ scope: 'public' }) canEdit() {
        return false;
      }
      @Cacheable() observed() {
        return of(1);
      }
    }
    const undeclared = (await start({ providers: [Undeclared] })).get(Undeclared);
    for (const call of [() => undeclared.canEdit(), () => undeclared.observed()]) {
      await expect(call()).rejects.toThrow(/Make it async, or declare its return type/);
      expect(call).toThrow(/Make it async/);
    }
  });

  it('refuses a static method as it is decorated', () => {
    expect(() => Cacheable()(class {}, 'build', { value: async () => 1 })).toThrow(/not an instance method/);
  });

  it.each<[object, RegExp]>([
    [{ ttl: 5 }, /"ttl" of CacheGuardModule\.forRoot is 5/],
    [{ ignore: { headers: ['*'] } }, /"ignore\.headers" .* prefixes/],
    [{ defaults: { scope: 'all' } }, /"defaults\.scope" .* is 'all'/],
    [{ defaults: { ttl: 'soon' } }, /"defaults\.ttl" .* is 'soon'/],
    [{ redis: 'redis://127.0.0.1:1', namespace: undefined }, /namespace/],
  ])('stops for the module options %j', async (options, message) => {
    await expect(compile({ options })).rejects.toThrow(message);
  });

  it('leaves no connection open when it fails, even one that a factory has made it open', async () => {
    @Injectable()
    class Wrong {
      @Cacheable({ ttl: 'soon' })
      async method() {}
    }
    const redis = await startSingle();
    const clients = async () => `${await command(redis.servers[0]!, 'CLIENT', 'LIST')}`.trim().split('\n').length;
    try {
      const early = {
        provide: 'early',
        inject: [library.CacheGuardService],
        useFactory: (cache: any) => cache.get('k'),
      };
      const { module } = await compile({ options: { redis: redisOption(redis.address) }, providers: [Wrong, early] });
      await until(async () => (await clients()) > 1);
      await expect(module.init()).rejects.toThrow('soon');
      await until(async () => (await clients()) === 1);
    } finally {
      await redis.stop();
    }
  });
});

describe('the main entry', () => {
  it('exports the public names and nothing else', () => {
    const decorators = 'BloomSource CacheEvict CachePut Cacheable CacheableMany NoCache';
    const classes = 'CacheGuardError CacheGuardInterceptor CacheGuardModule CacheGuardService';
    expect(Object.keys(library).sort()).toEqual(`${decorators} ${classes}`.split(' ').sort());
  });
});
