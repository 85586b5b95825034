import { promiseHooks } from 'node:v8';

/**
 * Runs a step at the start of whatever awaits a promise. An async context that is entered there reaches that code and
 * what it calls, and nothing else. One that is entered by the function which returns the promise would also reach its
 * caller's callers, and stay on the socket or timer that was running.
 */
export class Continuations {
  private readonly steps = new WeakMap<object, () => void>();
  private readonly waiting = new WeakMap<object, () => void>();
  private users = 0;
  private stopHook: (() => void) | undefined;

  /** Call the result once, to stop. The hook slows every promise, so it is on only until then. */
  precede(promise: Promise<unknown>, step: () => void): () => void {
    this.steps.set(promise, step);
    if (this.users++ === 0) this.stopHook = this.startHook();
    return () => {
      this.steps.delete(promise);
      if (--this.users === 0) this.stopHook!();
    };
  }

  private startHook(): () => void {
    return promiseHooks.createHook({
      init: (promise, parent) => {
        const step = parent && this.steps.get(parent);
        if (step) this.waiting.set(promise, step);
      },
      before: (promise) => this.waiting.get(promise)?.(),
    }) as () => void;
  }
}
