// An app with the interceptor, the decorators, Redis and PostgreSQL, to be run under a tracer or as a bundle.
import { Controller, Get, Inject, Injectable, Module, Param, Post, Query, Scope } from '@nestjs/common';
import { ClassSerializerInterceptor, UseGuards, UseInterceptors, type INestApplication } from '@nestjs/common';
import { NestFactory, Reflector } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Exclude } from 'class-transformer';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { Cacheable, CacheEvict, CacheGuardInterceptor, CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule } from 'nestjs-cache-guard/postgres';
import pg from 'pg';
import postgresJs from 'postgres';

export interface Settings {
  platform: 'express' | 'fastify';
  /** The database client that a provider holds. */
  client: keyof typeof CLIENTS;
  redis: string;
  postgres: string;
  namespace: string;
  /** The PostgreSQL module has a pool, through which a bundled `pg` is found. */
  hasPostgresModule: boolean;
}

const CLIENTS = {
  knex: (connection: string) => knex({ client: 'pg', connection }),
  drizzle: (connectionString: string) => drizzle(new pg.Pool({ connectionString })),
  'postgres.js': (url: string) => postgresJs(url),
  // It stays outside the bundle, since it reads files of its own.
  async prisma(url: string) {
    const { prismaClient } = await import(/* webpackIgnore: true */ `${process.cwd()}/build/test/support/prisma.js`);
    const fields = [{ name: 'id', type: 'Int', kind: 'scalar' }];
    return { prisma: prismaClient(url, 'model users {\n  id Int @id\n}', { users: { fields } }) };
  },
};

/** The transactions that each client begins by itself. */
const TRANSACT: Record<Settings['client'], (client: any) => Promise<unknown>> = {
  knex: async (client) => (await client.transaction(async () => {}), (await client.transaction()).commit()),
  drizzle: (client) => client.transaction(async () => {}),
  'postgres.js': (sql) => sql.begin(async () => {}),
  prisma: ({ prisma }) => prisma.users.upsert({ where: { id: 7 }, create: { id: 7 }, update: {} }),
};

let runs = 0;

class User {
  @Exclude() password = 'hush';
  constructor(readonly run: number) {}
}

@Injectable()
class Users {
  @Cacheable({ tags: ['users'] })
  async find() {
    return new User(++runs);
  }

  @CacheEvict({ tags: ['users'] })
  async change() {}
}

@Controller()
@UseInterceptors(CacheGuardInterceptor)
class Pages {
  constructor(@Inject(Users) private readonly users: Users) {}

  @Get('intercepted')
  intercepted(@Query('token') _token: string) {
    return { run: ++runs };
  }

  @Post('intercepted')
  write() {}

  @Get('edge')
  @Cacheable({ scope: 'public', edge: true, tags: ['users'] })
  async edge() {
    return { run: ++runs };
  }

  @Get('guarded/:name')
  @Cacheable({ scope: 'public', key: () => 'guarded' })
  @UseGuards({ canActivate: (context) => context.switchToHttp().getRequest().params.name === 'ann' })
  async guarded(@Param('name') _name: string) {
    return { run: ++runs };
  }

  @Post('users')
  change() {
    return this.users.change();
  }
}

@Controller({ scope: Scope.REQUEST })
@UseInterceptors(CacheGuardInterceptor)
class ScopedPages {
  @Get('scoped')
  read() {
    return { run: ++runs };
  }
}

@Controller()
@UseInterceptors(ClassSerializerInterceptor)
class UserPages {
  constructor(@Inject(Users) private readonly users: Users) {}

  @Get('user')
  read() {
    return this.users.find();
  }
}

let running: { app: INestApplication; cache: CacheGuardService; client: any; settings: Settings };
const warnings: string[] = [];

async function isCached(key: string, load: () => unknown = () => key): Promise<boolean> {
  await running.cache.getOrLoad(key, load);
  return (await running.cache.get(key)) !== undefined;
}

export const shop = {
  /** Gives the app's URL. `imports` are those of a tracer. */
  async start(settings: Settings, imports: any[] = []) {
    const { platform, redis, postgres, namespace } = settings;
    const client = await CLIENTS[settings.client](postgres);
    const tables = { users: { columns: [], tags: ['users'] } };

    @Module({
      imports: [
        ...imports,
        CacheGuardModule.forRoot({ redis, namespace, redisTimeout: '5s' }),
        ...(settings.hasPostgresModule
          ? [CacheGuardPostgresModule.register({ connection: postgres, install: true, tables })]
          : []),
      ],
      controllers: [Pages, ScopedPages, UserPages],
      // Nest's serialiser asks for the reflector by a name that a minifier changes.
      providers: [Users, { provide: 'Reflector', useClass: Reflector }, { provide: 'client', useValue: client }],
    })
    class AppModule {}

    const record = (line: unknown) => void warnings.push(`${line}`);
    const adapter = platform === 'express' ? new ExpressAdapter() : new FastifyAdapter();
    const options = {
      logger: { log() {}, warn: record, error: record },
      abortOnError: false,
      forceCloseConnections: true,
    };
    const app = await NestFactory.create(AppModule, adapter, options);
    await app.listen(0, '127.0.0.1');
    running = { app, cache: app.get(CacheGuardService), client, settings };
    return app.getUrl();
  },

  /** Why an app with `track` does not start. */
  async refusalToTrack(connection: string) {
    const imports = [CacheGuardModule.forRoot(), CacheGuardPostgresModule.register({ connection, track: true })];
    const options = { logger: false, abortOnError: false } as const;
    return NestFactory.createApplicationContext({ module: class {}, imports }, options).catch(String);
  },

  stats: () => running.cache.stats(),
  takeWarnings: () => warnings.splice(0),

  /** Whether a value is cached: after the client's own transactions, from one that is rolled back, and afterwards. */
  async cachingAroundRollback() {
    const { client, settings } = running;
    await TRANSACT[settings.client](client);
    const before = await isCached('before');
    // No provider holds this connection.
    const own = new pg.Client(settings.postgres);
    await own.connect();
    await own.query('BEGIN');
    await own.query('INSERT INTO users VALUES (0)');
    await isCached('rolled back', async () => (await own.query('SELECT * FROM users')).rows);
    await own.query('ROLLBACK');
    await own.end();
    const rolledBack = (await running.cache.get('rolled back')) !== undefined;
    return { before, rolledBack, after: await isCached('after') };
  },

  async stop() {
    const { app, client } = running;
    await app.close();
    await (client.prisma?.$disconnect() ?? client.destroy?.() ?? (client.$client ?? client).end());
  },
};
