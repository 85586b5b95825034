import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `condition` gives something truthy, and resolves to that. A condition that throws is not met yet. */
export async function until<T>(condition: () => T | Promise<T>, timeoutMs = 15_000): Promise<NonNullable<T>> {
  const deadline = performance.now() + timeoutMs;
  const timedOut = new Error(`Not met within ${timeoutMs} ms: ${condition.toString()}`);
  for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, 250)) {
    const askedAt = performance.now();
    try {
      const result = await condition();
      if (result) return result;
    } catch (cause) {
      timedOut.cause = cause;
    }
    const now = performance.now();
    if (now > deadline) throw timedOut;
    // A costly condition is asked less often, so that waiting leaves the processor to others.
    await sleep(Math.min(pauseMs, Math.max(25, 10 * (now - askedAt))));
  }
}
