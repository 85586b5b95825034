import 'reflect-metadata';
import { Controller, Get, Injectable, Module, Param, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cacheable, CacheEvict, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule } from 'nestjs-cache-guard/postgres';
import { DATABASE_URL, REDIS_URL, type Library, type Product } from './library.js';

/** What a GET answers: the value's JSON, the class and text of each part, and whether the database was asked. */
export interface Answer {
  value: { json: Product | null; parts?: string[] };
  loaded: boolean;
}

/** Shows all that a caller could tell two values apart by. */
export function describe(product: any): Answer['value'] {
  if (!product) return { json: null };
  const fields = ['id', 'name', 'price', 'weight', 'added'].map((name) => product[name]);
  const parts = [product, ...fields].map((part) => `${part.constructor?.name} ${part === product ? '' : part}`);
  return { json: JSON.parse(JSON.stringify(product)), parts };
}

/** Starts a Nest app that caches a library's products. Without `memory`, each of its hits comes from Redis. */
export async function startInstance(namespace: string, library: Library, { memory = true, track = false } = {}) {
  const tags = (_: unknown, id: number) => [`product:${id}`];
  const log: string[] = [];
  let loads = 0;
  let handler: () => Promise<void>;

  @Injectable()
  class Products {
    @Cacheable({ key: (id: number) => `found:${id}`, tags, ttl: '1h' })
    async found(id: number, tx?: unknown) {
      loads++;
      return library.find(id, tx);
    }

    @Cacheable({ key: (id: number) => `plain:${id}`, tags, ttl: '1h' })
    async plain(id: number, tx?: unknown) {
      loads++;
      const found = await library.find(id, tx);
      return found && library.plain!(found);
    }

    /** The one of the two whose result can be cached. */
    read(id: number, tx?: unknown) {
      return library.plain ? this.plain(id, tx) : this.found(id, tx);
    }

    @CacheEvict({ tags })
    async reprice(id: number, price: number, tx: unknown) {
      await library.setPrice(id, price, tx);
    }
  }

  @Controller()
  class Routes {
    constructor(private readonly products: Products) {}

    @Get(':method/:id')
    async get(@Param('method') method: 'read' | 'found', @Param('id') id: string): Promise<Answer> {
      const before = loads;
      return { value: describe(await this.products[method](Number(id))), loaded: loads > before };
    }

    @Post()
    post() {
      return handler();
    }
  }

  @Module({
    imports: [
      CacheGuardModule.forRoot({
        namespace,
        redis: REDIS_URL,
        redisTimeout: '10s',
        defaults: { memory },
        types: library.types,
      }),
      // Without polls, only the code's own write can invalidate.
      ...(track
        ? [CacheGuardPostgresModule.register({ connection: DATABASE_URL, install: true, track, pollInterval: '1h' })]
        : []),
    ],
    controllers: [Routes],
    providers: [Products, { provide: 'CLIENT', useFactory: () => library.client }],
  })
  class AppModule {}

  const record = (line: unknown) => void log.push(String(line));
  const logger = { log: record, warn: record, error: console.error };
  const app = await NestFactory.create(AppModule, { logger, abortOnError: false, forceCloseConnections: true });
  if (library.within) app.use(({ headers }: any, _: unknown, next: () => void) => library.within!(next, headers));
  await app.listen(0, '127.0.0.1');
  const url = await app.getUrl();

  return {
    url,
    log,
    products: app.get(Products),
    cache: app.get(CacheGuardService),
    inJob: (work: () => Promise<void>) => (library.within ? library.within(work, {}) : work()),
    async inPost(work: () => Promise<void>) {
      const errors: unknown[] = [];
      handler = () => work().catch((error) => void errors.push(error));
      const { status } = await fetch(url, { method: 'POST' });
      if (errors.length > 0 || status !== 201) throw errors[0] ?? new Error(`The POST was answered with ${status}.`);
    },
    close: () => app.close(),
  };
}
