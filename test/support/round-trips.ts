import type { RedisProxy } from './proxy.js';

/**
 * Counts the round trips to Redis that `call` waits for. Commands go on one round at a time, each when nothing else
 * moves, so a heartbeat travels with a round and adds none. `betweenRounds` runs before each round.
 */
export async function countRoundTrips(
  proxy: RedisProxy,
  call: () => Promise<unknown>,
  betweenRounds?: () => Promise<unknown>,
): Promise<number> {
  await untilQuiet(proxy);
  proxy.holdCommands();
  let answered = false;
  const answer = call().finally(() => (answered = true));
  answer.catch(() => undefined); // It is awaited below.
  let rounds = 0;
  for (await untilQuiet(proxy); !answered; await untilQuiet(proxy)) {
    await betweenRounds?.();
    if (proxy.holdCommands()) rounds++;
  }
  proxy.heal();
  await answer;
  return rounds;
}

/** Waits until Redis has answered all that reached it, and the client has acted on the answers. */
export async function untilQuiet(proxy: RedisProxy): Promise<void> {
  // Redis has one thread, so it answers a PING on a new connection after what it had been sent before.
  for (let bytes = -1; bytes !== proxy.bytes;) {
    bytes = proxy.bytes;
    await proxy.topology.onPrimaries('PING');
  }
}
