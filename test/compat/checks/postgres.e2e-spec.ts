// Runs inside the apps that have the optional peers.
import assert from 'node:assert/strict';
import { Controller, Get, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Cacheable, CacheGuardModule } from 'nestjs-cache-guard';
import { CacheGuardPostgresModule, migrationSql } from 'nestjs-cache-guard/postgres';
import pg from 'pg';

declare const test: (name: string, body: () => Promise<void>) => void;

for (const [namespace, Adapter] of Object.entries({ express: ExpressAdapter, fastify: FastifyAdapter })) {
  test(`a write with plain SQL is invalidated before its response, on ${namespace}`, async () => {
    const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
    const tables = { [namespace]: { columns: ['id'], tags: (row: { id: number }) => [`counter:${row.id}`] } };

    @Controller()
    class Counter {
      @Get()
      @Cacheable({ scope: 'public', tags: ['counter:1'] })
      async read() {
        return (await pool.query(`SELECT count FROM ${namespace}`)).rows[0];
      }

      @Post()
      async raise() {
        await pool.query(`UPDATE ${namespace} SET count = count + 1`);
      }
    }

    @Module({
      imports: [
        CacheGuardModule.forRoot({ namespace, redis: process.env.REDIS_URL, redisTimeout: '10s' }),
        CacheGuardPostgresModule.register({ connection: pool, tables, pollInterval: '1h' }),
      ],
      controllers: [Counter],
    })
    class AppModule {}

    await pool.query(`CREATE TABLE ${namespace} AS SELECT 1 AS id, 0 AS count`);
    await pool.query(migrationSql({ namespace, tables }).up);
    const app = await NestFactory.create(AppModule, new Adapter(), { logger: false, abortOnError: false });
    try {
      await app.listen(0, '127.0.0.1');
      const url = await app.getUrl();
      const read = async () => (await fetch(url)).text();
      assert.equal(await read(), '{"count":0}');
      await (await fetch(url, { method: 'POST' })).text();
      assert.equal(await read(), '{"count":1}');
    } finally {
      await app.close();
      await pool.end();
    }
  });
}
