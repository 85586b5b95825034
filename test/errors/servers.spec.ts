import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { connect } from 'node:net';
import { expect, it } from '@jest/globals';
import { PostgresServer } from '../../tools/postgres/postgres-server.js';
import { until } from '../support/until.js';

function isListening(port: number): Promise<boolean> {
  const socket = connect(port, '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

it("tells the server's own reason for not starting", async () => {
  await expect(PostgresServer.start(['no_such_setting=1'])).rejects.toThrow('no_such_setting');
});

it.each([
  ['PostgresServer', 'postgres/postgres-server'],
  ['MariaDbServer', 'mariadb/mariadb-server'],
])('a %s ends when the process that started it is killed', async (name, file) => {
  const program = `import { ${name} } from './build/tools/${file}.js';
    const { port, launch } = await ${name}.start();
    console.log(JSON.stringify({ port, directory: launch.directory }));`;
  const parent = spawn(process.execPath, ['--input-type=module', '--eval', program], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const { port, directory } = JSON.parse(String(await once(parent.stdout, 'data')));
  try {
    expect(await isListening(port)).toBe(true);
  } finally {
    parent.kill('SIGKILL');
  }
  await until(async () => !(await isListening(port)));
  await rm(directory, { recursive: true, force: true, maxRetries: 3 });
});
