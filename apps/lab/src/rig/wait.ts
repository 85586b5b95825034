import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until the condition holds, and says whether it did in time. */
export async function holdsWithin(timeoutMs: number, condition: () => Promise<boolean>): Promise<boolean> {
  for (const deadline = performance.now() + timeoutMs; performance.now() < deadline; await sleep(25)) {
    if (await condition()) return true;
  }
  return false;
}
