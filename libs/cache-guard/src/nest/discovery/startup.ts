import type { Clock } from '../../support/clock.js';

/** A Bloom filter that is still being built lets every id pass, so the app can safely start without it. */
const LONGEST_FILTER_WAIT_MS = 10_000;

/** Delays cache warming and Bloom filter builds until every provider has run `onModuleInit`. */
export class Startup {
  /** The first builds of the `@BloomSource` filters, by name. They never reject. */
  readonly filters = new Map<string, Promise<unknown>>();
  /** What must be done after `onModuleInit`, before anything is warmed or built. A rejection stops start-up. */
  readonly steps: (() => Promise<void>)[] = [];
  private open!: () => void;
  /** Resolves when the providers are ready. */
  readonly ready = new Promise<void>((resolve) => (this.open = resolve));

  constructor(private readonly clock: Clock) {}

  /** Starts the delayed work, and waits a limited time for the Bloom filters. */
  async run(): Promise<void> {
    for (const step of this.steps) await step();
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
