import { executionAsyncResource } from 'node:async_hooks';

const kept: object[] = [];

/**
 * Keeps one of the records that `process.nextTick` makes alive. A full collection at a moment with none frees their
 * hidden classes, and V8 then builds every later record the slow way, which costs each HTTP request about 7 µs.
 * Loading this package is enough to bring on such a collection during start-up.
 */
export function keepTickShape(): void {
  process.nextTick(() => kept.push(executionAsyncResource()));
}
