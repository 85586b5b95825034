import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';
import { transform } from '@swc/core';

const APP = `
  import { Controller, Get, Injectable, Module, Param } from '@nestjs/common';
  import { NestFactory } from '@nestjs/core';
  import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
  import { lastValueFrom, Observable, of } from 'rxjs';

  let loads = 0;

  @Injectable()
  class Products {
    @Cacheable() async find(id: string) { return id + ++loads; }
    @Cacheable() observe(): Observable<number> { return of(++loads); }
  }

  @Controller()
  class Shop {
    constructor(private readonly products: Products) {}

    @Get(':id')
    @Cacheable({ scope: 'public' })
    async one(@Param('id') id: string, suffix = '!') { return (await this.products.find(id)) + suffix; }
  }

  @Injectable()
  class Rights {
    @Cacheable() canEdit(): boolean { return false; }
  }

  @Module({ imports: [CacheGuardModule.forRoot()], controllers: [Shop], providers: [Products] })
  class App {}

  @Module({ imports: [CacheGuardModule.forRoot()], providers: [Rights] })
  class Wrong {}

  const app = await NestFactory.create(App, { logger: false });
  await app.listen(0, '127.0.0.1');
  const products = app.get(Products);
  const get = async () => {
    const response = await fetch((await app.getUrl()) + '/a');
    return response.headers.get('x-cache') + ' ' + (await response.text());
  };
  const results = [await get(), await get(), await products.find('a')];
  results.push(await lastValueFrom(products.observe()), await lastValueFrom(products.observe()));
  await app.close();
  const options = { logger: false, abortOnError: false };
  results.push(await NestFactory.createApplicationContext(Wrong, options).catch((error) => error.code));
  console.log(JSON.stringify(results));
`;

it('works in an app built by SWC', async () => {
  const { code } = await transform(APP, {
    module: { type: 'es6' },
    jsc: {
      target: 'es2021',
      parser: { syntax: 'typescript', decorators: true },
      transform: { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields: false },
      keepClassNames: true,
    },
  });
  const cwd = fileURLToPath(new URL('../..', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', code], { cwd });
  expect(JSON.parse(stdout)).toEqual(['MISS a1!', 'HIT a1!', 'a1', 2, 2, 'INVALID_USAGE']);
});
