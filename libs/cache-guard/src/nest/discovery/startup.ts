import type { Clock } from '../../support/clock.js';

/** A filter that is still being built answers "maybe", so the app need not wait longer. */
const LONGEST_FILTER_WAIT_MS = 10_000;

/** Holds back the work that calls the app's providers until all of them have run `onModuleInit`. */
export class Startup {
  /** The first builds of the `@BloomSource` filters, by name. They never reject. */
  readonly filters = new Map<string, Promise<unknown>>();
  private open!: () => void;
  /** Resolves when the providers are ready. */
  readonly ready = new Promise<void>((resolve) => (this.open = resolve));

  constructor(private readonly clock: Clock) {}

  /** Lets the work begin, and waits for the filters. */
  run(): Promise<void> {
    this.open();
    return new Promise((resolve) => {
      const timer = this.clock.after(LONGEST_FILTER_WAIT_MS, resolve);
      void Promise.all(this.filters.values()).then(() => {
        timer.cancel();
        resolve();
      });
    });
  }
}
