import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { serveParent } from '../../tools/child.js';
import type { Query } from '../transactions/stack.js';

@Module({ imports: [CacheGuardModule.forRoot()] })
class AppModule {}
const warnings: string[] = [];
const logger = { log() {}, error() {}, warn: (line: string) => void warnings.push(line) };
const cache = (await NestFactory.createApplicationContext(AppModule, { logger })).get(CacheGuardService);

/** A copy of a package that has no files of its own. */
async function bundled(name: string): Promise<any> {
  const folder = mkdtempSync(join(tmpdir(), 'bundle-'));
  const outfile = join(folder, 'bundle.cjs');
  const stdin = { contents: `module.exports = require('${name}')`, resolveDir: process.cwd() };
  await (
    await import('esbuild')
  ).build({ stdin, outfile, bundle: true, minify: true, platform: 'node', logLevel: 'error' });
  const { default: exports } = await import(outfile).finally(() => rmSync(folder, { recursive: true }));
  return exports.default ?? exports;
}

/** A pool of one connection. */
const POOLS: Record<string, (driver: any, url: string) => [object, Query]> = {
  pg(driver, connectionString) {
    const pool = new driver.Pool({ connectionString, max: 1 });
    return [pool, async (text) => (await pool.query(text)).rows];
  },
  postgres(driver, url) {
    const sql = driver(url, { max: 1 });
    return [sql, async (text) => sql.unsafe(text)];
  },
  mysql2(driver, uri) {
    const pool = driver.createPool({ uri, connectionLimit: 1 }).promise();
    return [pool, async (text) => (await pool.query(text))[0]];
  },
};

const heapBytes = (): number => (gc!(), process.memoryUsage().heapUsed);

const api = {
  async cachedAfterRollback(name: string, url: string, isBundled?: boolean): Promise<unknown> {
    const [pool, query] = POOLS[name]!(isBundled ? await bundled(name) : (await import(name)).default, url);
    if (isBundled) cache.watchTransactions(pool);
    await query('BEGIN');
    await query('UPDATE prices SET amount = 20 WHERE id = 1');
    await cache.getOrLoad(name, async () => (await query('SELECT amount FROM prices WHERE id = 1'))[0].amount);
    await query('ROLLBACK');
    await cache.getOrLoad('other', () => 'cached');
    return (await cache.get('other')) === 'cached' ? cache.get(name) : 'The cache is off.';
  },

  /** Whether a value is cached after a plain statement, a declared transaction and an undeclared one. */
  async cachingOnUnseenDriver(name: string, url: string) {
    const [, query] = POOLS[name]!(await bundled(name), url);
    const transact = () => query('BEGIN').then(() => query('ROLLBACK'));
    const caches: boolean[] = [];
    for (const work of [() => query('SELECT 1'), () => cache.transaction(transact), transact, transact]) {
      await work();
      await cache.getOrLoad('other', () => 'cached');
      caches.push((await cache.get('other')) === 'cached');
    }
    return { caches, warnings };
  },

  async invalidateWhileOpen(connectionString: string, transactions: number, rows: number) {
    const pool = new (await import('pg')).default.Pool({ connectionString, max: transactions });
    const clients = await Promise.all(Array.from({ length: transactions }, () => pool.connect()));
    await Promise.all(clients.map((client) => client.query('BEGIN; DELETE FROM prices WHERE false')));
    const before = heapBytes();
    for (let row = 0; row < rows; row += 1000) {
      await cache.delete(Array.from({ length: 1000 }, (_, index) => `row:${row + index}`));
    }
    const grownBytes = heapBytes() - before;
    await cache.getOrLoad('row:0', () => 'old');
    await Promise.all(clients.map((client) => client.query('COMMIT')));
    return { grownBytes, kept: await cache.get('row:0') };
  },
};
export type DriversApi = typeof api;
serveParent(api);
