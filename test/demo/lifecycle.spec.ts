import { once } from 'node:events';
import { connect } from 'node:net';
import { afterEach, describe, expect, it } from '@jest/globals';
import { until } from '../support/until.js';
import { run, startDemo, type Demo } from './demo-process.js';

let demo: Demo | undefined;
afterEach(() => demo?.stop());

async function listens(url: string) {
  const socket = connect(Number(new URL(url).port), '127.0.0.1');
  return once(socket, 'connect').then(
    () => Boolean(socket.destroy()),
    () => false,
  );
}

describe('npm start', () => {
  it('stops its database and Redis on Ctrl-C, with a dashboard still open', async () => {
    demo = await startDemo();
    const started = [demo.url, demo.databaseUrl, demo.redisUrl];
    expect(await Promise.all(started.map(listens))).toEqual([true, true, true]);
    expect((await demo.get('/dashboard/state')).status).toBe(200);

    process.kill(-demo.child.pid!, 'SIGINT');
    expect(await demo.closed).toBe(130);
    expect(await Promise.all(started.map(listens))).toEqual([false, false, false]);
  }, 120_000);

  it("leaves no process behind when it is killed, the drills' included", async () => {
    const { databaseUrl, redisUrl, child, closed, send } = (demo = await startDemo());
    expect((await send('POST', '/dashboard/lab')).status).toBe(204);

    child.kill('SIGKILL');
    await closed;
    expect(await listens(databaseUrl)).toBe(false);
    await until(async () => !(await listens(redisUrl)));
  }, 120_000);

  it('runs memory only, and says so, when it cannot start a Redis', async () => {
    demo = await startDemo({ PATH: '/nowhere' });
    expect(demo.output).toContain('the cache is memory only');
    await demo.get('/products/900');
    expect((await demo.get('/products/900')).cache).toBe('HIT');
  }, 120_000);

  it('refuses a PORT that is not one', async () => {
    const refused = run('main', [], { PORT: '80a' });
    expect([await refused.closed, refused.output]).toEqual([1, expect.stringContaining('PORT must be a number')]);
  });
});
