import type { AsyncLocalStorage } from 'node:async_hooks';
import { Agent, get, type IncomingMessage, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { Catch, Controller, Get, Module, Param, Req, type ArgumentsHost } from '@nestjs/common';
import type { INestApplication, Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cacheable, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { redisOption, type RedisAddress } from '../support/redis-address.js';
import { keyOf, kindOf } from './items.js';
import { PAGES } from './pages.js';
import { KINDS, tagOf, type Kind } from './rows.js';
import { POLICIES, type Value } from './values.js';

/** One request's loader, and what the route threw for it. Client and server are one process, so they share this. */
interface Visit {
  load(): Promise<Value>;
  error?: unknown;
}

const visits = new Map<string, Visit>();
const visitOf = (request: IncomingMessage) => (request as IncomingMessage & { visit: Visit }).visit;

function controllerOf(kind: Kind): Type {
  const tags = (value: Value) => (PAGES.has(value.item) ? [] : [tagOf(value.item)]);
  const key = (item: string) => keyOf(Number(item));

  @Controller(kind)
  class Items {
    @Get(':item')
    @Cacheable({ ...POLICIES[kind], tags, key, scope: 'public', edge: true })
    one(@Param('item') _item: string, @Req() request: IncomingMessage): Promise<Value> {
      return visitOf(request).load();
    }
  }
  return Items;
}

@Catch()
class HandBack {
  catch(error: unknown, host: ArgumentsHost): void {
    visitOf(host.switchToHttp().getRequest()).error = error;
    host.switchToHttp().getResponse().status(500).json({});
  }
}

/** A worker's app: an `edge` route for each kind of item, on the entries that the worker's other calls use. */
export class Site {
  readonly cache: CacheGuardService;
  private readonly agent = new Agent({ keepAlive: true });
  private requests = 0;

  private constructor(private readonly app: INestApplication) {
    this.cache = app.get(CacheGuardService);
  }

  static async start(address: RedisAddress, tenants: AsyncLocalStorage<string>, verify: number): Promise<Site> {
    const options = {
      namespace: 'chaos',
      redis: redisOption(address),
      partition: () => tenants.getStore(),
      defaults: { verify },
    };

    @Module({ imports: [CacheGuardModule.forRoot(options)], controllers: KINDS.map(controllerOf) })
    class AppModule {}

    const app = await NestFactory.create(AppModule, { logger: false });
    app.useGlobalFilters(new HandBack());
    app.use((request: IncomingMessage, response: ServerResponse, next: () => void) => {
      const id = request.headers['x-request-id'] as string;
      response.setHeader('X-Request-Id', id);
      Object.assign(request, { visit: visits.get(id) });
      tenants.run(request.headers['x-tenant'] as string, next);
    });
    // A frozen worker must not find its connections timed out.
    Object.assign(app.getHttpServer(), { keepAliveTimeout: 0 });
    return new Site(await app.listen(0, '127.0.0.1').then(() => app));
  }

  /** Requests an item. It throws what the route threw. */
  async get(
    item: number,
    { tenant }: { tenant: string },
    load: Visit['load'],
  ): Promise<{ value: Value; atEdge: boolean }> {
    const id = `${this.requests++}`;
    const visit: Visit = { load };
    const url = `http://127.0.0.1:${this.app.getHttpServer().address().port}/${kindOf(item)}/${item}`;
    visits.set(id, visit);
    const response = await new Promise<IncomingMessage>((resolve, reject) =>
      get(url, { agent: this.agent, headers: { 'x-request-id': id, 'x-tenant': tenant } }, resolve).on('error', reject),
    ).finally(() => visits.delete(id));
    const value = (await json(response)) as Value;
    if (response.statusCode !== 200) throw visit.error;
    return { value, atEdge: response.headers['x-request-id'] === undefined };
  }

  async close(): Promise<void> {
    this.agent.destroy();
    await this.app.close();
  }
}
