import { describe, expect, it } from '@jest/globals';
import { Controller, Get, Scope, UseInterceptors } from '@nestjs/common';
import * as keys from '@nestjs/common/constants.js';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import { Module } from '@nestjs/core/injector/module.js';
import { RouterExecutionContext } from '@nestjs/core/router/router-execution-context.js';
import { Args, Query, Resolver } from '@nestjs/graphql';
import { MessagePattern, Payload } from '@nestjs/microservices';
import { Cacheable, CacheGuardInterceptor } from 'nestjs-cache-guard';
import { serve, start } from '../nest/harness.js';
import { change, moveMetadata, remove } from './moved.js';

describe('start-up stops, and names the cause', () => {
  it.each([
    [keys.CONTROLLER_WATERMARK, '@Controller'],
    [keys.PATH_METADATA, '@Get'],
    [keys.METHOD_METADATA, '@Get'],
    [keys.ROUTE_ARGS_METADATA, 'the parameters of a route'],
    [keys.RESPONSE_PASSTHROUGH_METADATA, '@Res'],
    [keys.GUARDS_METADATA, '@UseGuards'],
    [keys.INTERCEPTORS_METADATA, '@UseInterceptors'],
    [keys.HEADERS_METADATA, '@Header'],
    [keys.REDIRECT_METADATA, '@Redirect'],
    [keys.RENDER_METADATA, '@Render'],
    [keys.SSE_METADATA, '@Sse'],
    [keys.SELF_DECLARED_DEPS_METADATA, '@Inject'],
    [keys.PROPERTY_DEPS_METADATA, '@Inject'],
  ])('if Nest has moved the metadata %s', async (key, subject) => {
    moveMetadata(new RegExp(`^${key}$`));
    await expect(start({})).rejects.toThrow(`cannot start: it cannot read ${subject} in this version of Nest`);
  });

  it.each([
    ["a route's exception handler", () => remove(ExceptionsHandler.prototype, 'next')],
    ["a provider's scope", () => remove(InstanceWrapper.prototype, 'isTransient')],
    ["a provider's injected properties", () => remove(InstanceWrapper.prototype, 'addPropertiesMetadata')],
    ['the order of modules', () => change(Module.prototype, 'distance', { get: () => undefined, set() {} })],
  ])('if it cannot read %s', async (subject, move) => {
    move();
    await expect(start({})).rejects.toThrow(`it cannot read ${subject}`);
  });

  it.each([/^graphql:resolver_type$/, /^graphql:/])(
    'if a resolver is not recognised, since %s has moved',
    async (key) => {
      moveMetadata(key);
      @Resolver()
      class Accounts {
        @Query()
        @Cacheable()
        async me() {}
      }
      await expect(start({ providers: [Accounts] })).rejects.toThrow(
        /Accounts.me.*a kind or version that is not supported/,
      );
    },
  );

  it('if a resolver has a parameter of an unknown type', async () => {
    @Resolver()
    class Accounts {
      @Query()
      @Cacheable()
      async one(@Args('id') _id: string) {}
    }
    Reflect.defineMetadata(keys.ROUTE_ARGS_METADATA, { '40:0': { index: 0 } }, Accounts, 'one');
    await expect(start({ providers: [Accounts] })).rejects.toThrow('not supported');
  });

  it('if a message handler is not recognised', async () => {
    moveMetadata(/^microservices:/);
    @Controller()
    class Accounts {
      @MessagePattern('one')
      @Cacheable()
      async one(@Payload() _id: string) {}
    }
    await expect(start({ controllers: [Accounts] })).rejects.toThrow('not supported');
  });
});

describe("the interceptor, where a tracer wraps a route's handler", () => {
  async function traced(nameOf: (method: { name: string }) => string, scope = Scope.DEFAULT) {
    const { create } = RouterExecutionContext.prototype as any;
    change(RouterExecutionContext.prototype, 'create', {
      value(instance: object, method: any, ...rest: unknown[]) {
        const wrapper = Object.defineProperty(
          function (this: unknown) {
            return method.call(this);
          },
          'name',
          { value: nameOf(method) },
        );
        for (const key of Reflect.getMetadataKeys(method))
          Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
        return create.call(this, instance, wrapper, ...rest);
      },
    });
    let runs = 0;
    @Controller({ scope })
    @UseInterceptors(CacheGuardInterceptor)
    class Shop {
      @Get()
      list() {
        return [++runs];
      }
    }
    const { get, logs } = await serve('express', { controllers: [Shop], options: { defaults: { scope: 'public' } } });
    return { logs, bodies: [(await get('/')).body, (await get('/')).body] };
  }

  it.each([Scope.DEFAULT, Scope.REQUEST])('finds the route by its name (scope %i)', async (scope) => {
    expect(await traced(({ name }) => name, scope)).toEqual({ bodies: [[1], [1]], logs: [] });
  });

  it('caches nothing if the name is lost, and says so once', async () => {
    const logs = [expect.stringContaining('cannot tell which method a handler is')];
    expect(await traced(() => 'traced')).toEqual({ bodies: [[1], [2]], logs });
  });
});
