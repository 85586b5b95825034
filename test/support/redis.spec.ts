import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { findRedisBinary } from '../../tools/redis/redis-binary.js';
import { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from './redis-address.js';
import { until } from './until.js';

const path = process.env.PATH;
let folder: string;

beforeEach(async () => void (folder = await mkdtemp(join(tmpdir(), 'redis-spec-'))));
afterEach(async () => {
  process.env.PATH = path;
  await rm(folder, { recursive: true });
});

describe('finding Redis', () => {
  async function findAmong(program: string): Promise<string> {
    await writeFile(join(folder, program), '#!/bin/sh\nexit 1\n', { mode: 0o755 });
    process.env.PATH = folder;
    return findRedisBinary(join(folder, 'unpacked'));
  }

  it.each(['redis-server', 'valkey-server'])('takes %s from PATH', async (program) => {
    expect(await findAmong(program)).toBe(join(folder, program));
  });

  it.each([
    ['dnf', 'sudo dnf install valkey'],
    ['brew', 'brew install redis'],
    ['apt-get', 'sudo apt-get install redis-server'],
  ])('gives the line for %s when it cannot unpack one', async (manager, line) => {
    await expect(findAmong(manager)).rejects.toThrow(`Redis was not found. Install it with: ${line}`);
  });
});

describe('a Redis process', () => {
  it('restarts with its data or without', async () => {
    const server = await RedisProcess.start({ persistent: true });
    try {
      await command(server, 'SET', 'key', 'kept');
      await server.restart();
      expect(await command(server, 'GET', 'key')).toBe('kept');
      await server.restart({ empty: true });
      expect(await command(server, 'GET', 'key')).toBeNull();
    } finally {
      await server.stop();
    }
  });

  it("tells the server's own reason for not starting", async () => {
    await expect(RedisProcess.start({ config: ['no-such-setting 1'] })).rejects.toThrow('no-such-setting');
  });

  it('ends when the process that started it is killed', async () => {
    const program = `import { RedisProcess } from './build/tools/redis/redis-process.js';
      console.log(String((await RedisProcess.start()).port));`;
    const owner = spawn(process.execPath, ['--input-type=module', '-e', program], {
      env: { PATH: path, TMPDIR: folder },
    });
    const port = Number(await once(owner.stdout, 'data'));
    const ping = () => command({ port }, 'PING').catch(() => 'gone');
    expect(await ping()).toBe('PONG');
    owner.kill('SIGKILL');
    await until(async () => (await ping()) === 'gone');
  });
});
