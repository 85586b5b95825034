import { fork } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { median } from '../report/figures.mjs';

const [PINGS, ADJUSTMENTS] = [100, 3];

/** The times of some PINGs, shortest first. */
async function ping(port) {
  const socket = connect({ host: '127.0.0.1', port, noDelay: true });
  const times = [];
  while (times.length < PINGS) {
    const start = performance.now();
    socket.write('PING\r\n');
    await once(socket, 'data');
    times.push(performance.now() - start);
  }
  socket.destroy();
  return times.sort((a, b) => a - b);
}

/**
 * Calls `work` with the address of a link to `redis`, whose delay is adjusted until a PING takes `targetMs`. Resolves
 * to the work's `result`, and to the median `roundTripMs` that is measured afresh after it.
 */
export async function withLink(redis, targetMs, work) {
  const child = fork(join(import.meta.dirname, 'link-process.mjs'), [String(redis.servers[0].port)]);
  const exited = once(child, 'exit');
  try {
    const [port] = await once(child, 'message');
    // The first PINGs run cold code.
    await ping(port);
    for (let step = 0, delayMs = 0; step < ADJUSTMENTS; step++) {
      // The slower PINGs tell of other work on the machine, not of the link.
      const undisturbedMs = (await ping(port))[PINGS / 10];
      delayMs = Math.max(0, delayMs + (targetMs - undisturbedMs) / 2);
      child.send(delayMs);
      await once(child, 'message');
    }
    const result = await work(redis.addressVia(() => port));
    return { result, roundTripMs: median(await ping(port)) };
  } finally {
    child.kill();
    await exited;
  }
}
