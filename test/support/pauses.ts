import { setTimeout as sleep } from 'node:timers/promises';
import type { RedisProcess } from '../../tools/redis/redis-process.js';
import { now } from './peer.js';
import { command } from './redis-address.js';

/** Keeps a server from answering for `ms`, and runs `meanwhile` as that begins. Gives the time that it really took. */
export type Pause = (
  server: RedisProcess,
  ms: number,
  meanwhile?: () => Promise<unknown>,
) => Promise<{ start: number; end: number }>;

function pauseBy(begin: (server: RedisProcess, ms: number) => unknown): Pause {
  return async (server, ms, meanwhile) => {
    const start = now();
    await begin(server, ms);
    const working = meanwhile?.();
    working?.catch(() => undefined); // It is awaited below.
    await sleep(ms);
    server.thaw();
    await command(server, 'PING');
    const end = now();
    await working;
    return { start, end };
  };
}

/** The ways in which a server stalls. A stopped one reads nothing; a paused one reads commands and holds them. */
export const PAUSES = {
  SIGSTOP: pauseBy((server) => server.freeze()),
  'CLIENT PAUSE': pauseBy((server, ms) => command(server, 'CLIENT', 'PAUSE', ms)),
};
