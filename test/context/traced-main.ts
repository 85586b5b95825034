// An app with the real tracers, logger and ORM contexts. They patch the whole process, and some are CommonJS.
import { AsyncLocalStorage } from 'node:async_hooks';
import type { AddressInfo } from 'node:net';
import { Writable } from 'node:stream';
import { EntitySchema, MikroORM, RequestContext } from '@mikro-orm/postgresql';
import { Controller, Get, Inject, Injectable, Logger, Module, Param } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';
import { Cacheable, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { DataSource } from 'typeorm';
import { serveParent } from '../../tools/child.js';
import { redisOption, type RedisAddress } from '../support/redis-address.js';

const { ClsModule, ClsService, ClsServiceManager } = await import('nestjs-cls');
const { ClsPluginTransactional, getTransactionHostToken, TransactionHost } = await import('@nestjs-cls/transactional');
const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');
const { Logger: PinoNestLogger, LoggerModule, PinoLogger } = await import('nestjs-pino');

const Note = new EntitySchema<{ id: number; tenant: string }>({
  name: 'Note',
  properties: { id: { type: 'number', primary: true }, tenant: { type: 'string' } },
  filters: { tenant: { name: 'tenant', cond: ({ tenant }: any) => ({ tenant }), default: true } },
});
const languages = new AsyncLocalStorage<{ language: string }>();
const lines: string[] = [];
let cache: CacheGuardService;
let inJob: (name: string) => Promise<unknown>;

/** Starts a tracer that exports to nothing, and returns the function that runs work in a span. */
async function startTracer(tracer: 'OpenTelemetry' | 'Sentry') {
  if (tracer === 'Sentry') {
    const Sentry = await import('@sentry/node');
    const transport = () => ({ send: async () => ({}), flush: async () => true });
    Sentry.init({ dsn: 'http://key@127.0.0.1/1', tracesSampleRate: 1, transport });
    return (work: () => any) => (Sentry.addBreadcrumb({ message: 'a step' }), Sentry.startSpan({ name: 'span' }, work));
  }
  trace.setGlobalTracerProvider(new BasicTracerProvider());
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  return (work: () => any) => trace.getTracer('app').startActiveSpan('span', work);
}

const api = {
  /** Gives the app's port. */
  async boot(tracer: 'OpenTelemetry' | 'Sentry', url: string, address: RedisAddress, namespace: string) {
    const inSpan = await startTracer(tracer);
    const source = await new DataSource({ type: 'postgres', url }).initialize();
    const orm = await MikroORM.init({ clientUrl: url, entities: [Note] });

    @Injectable()
    class Answers {
      constructor(
        @Inject(ClsService) private readonly cls: any,
        @Inject(TransactionHost) private readonly host: any,
        @Inject(getTransactionHostToken('own')) private readonly ownHost: any,
        @Inject(PinoLogger) private readonly logger: any,
      ) {}

      /** It uses all that is neutral, and nothing else. */
      @Cacheable()
      async catalog() {
        this.logger.info(`Request ${this.cls.getId()} loads the catalog`);
        new Logger('Answers').log('Loading');
        const count = () => this.host.tx.query('SELECT count(*)::int AS count FROM note');
        await this.host.withTransaction(count);
        return inSpan(async () => (await count())[0].count);
      }

      @Cacheable()
      async user() {
        return this.host.withTransaction(() => inSpan(async () => this.cls.get('user')));
      }

      @Cacheable()
      async database() {
        return this.ownHost.tx;
      }

      @Cacheable()
      async language() {
        return languages.getStore()!.language;
      }

      @Cacheable()
      async notes() {
        return (await orm.em.find(Note, {})).map(({ id }) => id);
      }
    }

    @Controller()
    class Pages {
      constructor(@Inject(Answers) private readonly answers: any) {}

      @Get(':name')
      async read(@Param('name') name: string) {
        return { answer: await this.answers[name]() };
      }
    }

    @Module({ providers: [{ provide: DataSource, useValue: source }], exports: [DataSource] })
    class DatabaseModule {}

    const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
    // The app's own adapter, which gives each user a database.
    const getFallbackInstance = () => `of ${ClsServiceManager.getClsService().get('user')}`;
    const own = {
      connection: {},
      optionsFactory: () => ({ getFallbackInstance, wrapWithTransaction: async () => {} }),
    };
    const stream = new Writable({ write: (line, _encoding, done) => (lines.push(`${line}`), done()) });
    const setup = (cls: any, request: any) => cls.set('user', request.headers['x-user']);
    @Module({
      imports: [
        CacheGuardModule.forRoot({ redis: redisOption(address), namespace, redisTimeout: '5s' }),
        LoggerModule.forRoot({ pinoHttp: [{}, stream] }),
        ClsModule.forRoot({
          middleware: { mount: true, generateId: true, setup },
          plugins: [
            new ClsPluginTransactional({ imports: [DatabaseModule], adapter }),
            new ClsPluginTransactional({ connectionName: 'own', adapter: own }),
          ],
        }),
      ],
      controllers: [Pages],
      providers: [Answers],
    })
    class AppModule {}

    const app = await NestFactory.create(AppModule, { bufferLogs: true });
    app.useLogger(app.get(PinoNestLogger));
    app.use(({ headers }: any, _response: unknown, next: () => void) =>
      RequestContext.create(orm.em, () => {
        orm.em.setFilterParams('tenant', { tenant: headers['x-tenant'] });
        orm.em.schema = headers['x-schema'];
        languages.run({ language: headers['x-language'] }, () => inSpan(() => next()));
      }),
    );
    await app.listen(0, '127.0.0.1');
    cache = app.get(CacheGuardService);
    inJob = (name) => (app.get(Answers) as any)[name]();
    return (app.getHttpServer().address() as AddressInfo).port;
  },
  inJob: (name: string) => inJob(name),
  loads: () => cache.stats().loads,
  isConnected: () => cache.stats().redis === 'up' && cache.stats().bus === 'up',
  logs: () => lines.map((line) => JSON.parse(line) as { level: number; msg: string }),
};

/** What a test may ask of the app. */
export type TracedApi = typeof api;

serveParent(api);
