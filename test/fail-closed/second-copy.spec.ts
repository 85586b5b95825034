import { beforeAll, describe, expect, it } from '@jest/globals';
import { applyDecorators, Controller, Get, Module, UseInterceptors } from '@nestjs/common';
import { LazyModuleLoader } from '@nestjs/core';
import { Test } from '@nestjs/testing';
import { CacheGuardInterceptor } from 'nestjs-cache-guard';
import { start } from '../nest/harness.js';
import { importRelease, RELEASES, type Library } from '../release/releases.js';

let copy: Library;
beforeAll(async () => void (copy = await importRelease(RELEASES.at(-1)!)), 120_000);

function accounts(onClass: any, onMethod: any) {
  @Controller()
  @onClass
  class Accounts {
    @Get()
    @onMethod
    async read() {}
  }
  return { controllers: [Accounts] };
}
const NONE = applyDecorators();

describe('start-up stops, and names the cause, if a second copy of the package gives', () => {
  it.each<[string, () => object, string]>([
    ['@CacheEvict', () => accounts(NONE, copy.CacheEvict({ key: 'account' })), 'Accounts'],
    ['@Cacheable on a class', () => accounts(copy.Cacheable(), NONE), 'Accounts'],
    ['@NoCache on a route', () => accounts(NONE, copy.NoCache()), 'Accounts'],
    ['@NoCache on a class', () => accounts(copy.NoCache(), NONE), 'Accounts'],
    ['another module', () => ({ imports: [copy.CacheGuardModule.forRoot()] }), 'CacheGuardModule'],
  ])('%s', async (_, setup, culprit) => {
    await expect(start(setup())).rejects.toThrow(new RegExp(`${culprit}.*a second copy of nestjs-cache-guard`));
  });

  it('the only module, where the interceptor needs its own', async () => {
    const app = {
      imports: [copy.CacheGuardModule.forRoot()],
      ...accounts(UseInterceptors(CacheGuardInterceptor), NONE),
    };
    await expect(Test.createTestingModule(app).compile()).rejects.toThrow(/CacheGuardInterceptor.*a second copy/);
  });
});

it('refuses each load of a lazy module whose decorators come from a second copy', async () => {
  class Accounts {
    @(copy.CacheEvict({ key: 'account' }) as MethodDecorator)
    async change() {}
  }
  @Module({ providers: [Accounts] })
  class Copied {}
  @Module({})
  class Plain {}

  const loader = (await start({})).get(LazyModuleLoader);
  await loader.load(() => Plain);
  for (let count = 0; count < 2; count++)
    await expect(loader.load(() => Copied)).rejects.toThrow(/Accounts.*a second copy/);
});
