/** A result has reached its callers once the promise jobs have run dry this often. A library may wait for a tick. */
const ROUNDS = 3;

/** Calls `action` once the code that a result wakes has run, and before any other event. */
export function afterTurn(action: () => void, rounds = ROUNDS): void {
  if (rounds > 0) queueMicrotask(() => process.nextTick(afterTurn, action, rounds - 1));
  else action();
}
