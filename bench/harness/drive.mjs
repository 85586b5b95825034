import { setImmediate as nextTurn } from 'node:timers/promises';

const wrongAnswer = (input) => new Error(`Wrong answer for ${JSON.stringify(input).slice(0, 80)}`);

/**
 * One caller, for work that needs no I/O. Reading the clock would cost as much as such a call, so there is no latency.
 * The event loop gets a turn about every millisecond, as it would in an app.
 */
export async function spin({ next, call, isRight }, ms) {
  const end = performance.now() + ms;
  let calls = 0;
  for (let burst = 1, start = performance.now(); start < end; start = performance.now()) {
    for (let count = 0; count < burst; count++) {
      const input = next();
      if (!isRight(await call(input), input)) throw wrongAnswer(input);
    }
    calls += burst;
    if (performance.now() - start < 1) burst *= 2;
    await nextTurn();
  }
  return { calls };
}

/** The mean and the 99th percentile of some times. */
export function summarise(latencies) {
  const sorted = Float64Array.from(latencies).sort();
  const meanMs = sorted.reduce((sum, ms) => sum + ms, 0) / sorted.length;
  return { meanMs, p99Ms: sorted[Math.floor(sorted.length * 0.99)] };
}

/**
 * Several callers, each of which asks again as soon as it is answered, for `ms` or until `maxCalls` are answered.
 * `next` is told which caller it serves.
 */
export async function crowd({ next, call, isRight }, ms, callers, maxCalls = Infinity) {
  const end = performance.now() + ms;
  const latencies = [];
  const caller = async (_, index) => {
    for (let start = performance.now(); start < end && latencies.length < maxCalls;) {
      const input = next(index);
      if (!isRight(await call(input), input)) throw wrongAnswer(input);
      const now = performance.now();
      latencies.push(now - start);
      start = now;
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return { calls: latencies.length, ...summarise(latencies) };
}
