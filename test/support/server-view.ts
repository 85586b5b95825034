// What a server sees of its clients.
import { once } from 'node:events';
import { connect } from 'node:net';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { command } from './redis-address.js';
import { until } from './until.js';

/** One connection to a server. */
export interface Client {
  /** Unique among all servers. */
  id: string;
  user: string;
  subscriber: boolean;
}

/** The connections to these servers, but for those of replicas, Sentinels and this question. */
export async function clientsOf(...servers: RedisProcess[]): Promise<Client[]> {
  const clients = [];
  for (const server of servers) {
    for (const line of (await command<string>(server, 'CLIENT', 'LIST')).trim().split('\n')) {
      const { id, user, flags, name, cmd } = Object.fromEntries(line.split(' ').map((field) => field.split('=')));
      if (/[SMO]/.test(flags) || name.startsWith('sentinel-') || /^client(\|list)?$/.test(cmd)) continue;
      clients.push({ id: `${server.port}:${id}`, user, subscriber: flags.includes('P') });
    }
  }
  return clients;
}

/** How many commands each server runs during `work`, those inside scripts too. */
export async function countCommands(servers: RedisProcess[], work: () => Promise<unknown>): Promise<number[]> {
  const total = async (server: RedisProcess) =>
    Number(/total_commands_processed:(\d+)/.exec(await command(server, 'INFO', 'stats'))![1]);
  const before = await Promise.all(servers.map(total));
  await work();
  // The first INFO is among them.
  return Promise.all(servers.map(async (server, index) => (await total(server)) - before[index]! - 1));
}

/** The lines that MONITOR prints during `work`. */
export async function monitor(server: RedisProcess, work: () => Promise<unknown>): Promise<string[]> {
  const socket = connect(server.port, '127.0.0.1').setEncoding('latin1');
  try {
    socket.write('MONITOR\r\n');
    await once(socket, 'data');
    let text = '';
    socket.on('data', (chunk) => (text += chunk));
    await work();
    await command(server, 'ECHO', 'end of the watch');
    await until(() => text.includes('end of the watch'));
    return text.split('\r\n');
  } finally {
    socket.destroy();
  }
}
