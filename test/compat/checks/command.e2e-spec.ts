// Runs the installed `cache-guard` through the link that npm made for it, on the app's own Node and ioredis.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { delimiter, resolve } from 'node:path';
import { promisify } from 'node:util';
import { Test } from '@nestjs/testing';
import { CacheGuardModule, CacheGuardService } from 'nestjs-cache-guard';
import { filter, firstValueFrom } from 'rxjs';

declare const test: (name: string, body: () => Promise<void>) => void;

async function cacheGuard(...args: string[]): Promise<string> {
  const env = { ...process.env, PATH: `${resolve('node_modules/.bin')}${delimiter}${process.env.PATH}` };
  return (await promisify(execFile)('cache-guard', ['--namespace', 'command', '--timeout', '20s', ...args], { env }))
    .stdout;
}

test('the installed command reads and invalidates', async () => {
  const imports = [
    CacheGuardModule.forRoot({ namespace: 'command', redis: process.env.REDIS_URL, redisTimeout: '5s' }),
  ];
  const app = await (await Test.createTestingModule({ imports }).compile()).init();
  try {
    const cache = app.get(CacheGuardService);
    await cache.set('product:1', { id: 1 }, { tags: ['products'] });
    assert.match(await cacheGuard('--version'), /^\d+\.\d+\.\d+/);
    assert.equal(await cacheGuard('keys'), 'product:1\n');
    assert.match(await cacheGuard('inspect', 'product:1', '--value'), /fresh.*products.*"id": 1/s);
    assert.equal(JSON.parse(await cacheGuard('status', '--json')).instances, 1);

    const heard = firstValueFrom(cache.events.pipe(filter(({ type }) => type === 'invalidation')));
    await Promise.all([cacheGuard('delete', 'product:1'), heard]);
    assert.equal(await cache.get('product:1'), undefined);
    await assert.rejects(cacheGuard('status', '--namespace', 'comand'), { code: 3 });
    await assert.rejects(cacheGuard('status', '--cluster'), { code: 1, stderr: /Leave out --cluster/ });
  } finally {
    await app.close();
  }
});
