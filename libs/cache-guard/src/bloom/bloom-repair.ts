import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Clock, Timer } from '../support/clock.js';
import { messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { BloomBuilder } from './bloom-builder.js';
import { printsToAdd, printsToAsk } from './bloom-filter.js';
import type { BloomStore } from './bloom-store.js';

/** The pause between two rebuilds for found rows. It doubles for as long as more are found. */
const PAUSE_MS = { first: 5000, longest: 600_000 };
/** How long the first finds wait for the rebuild that checks them. */
const FIRST_CHECK_MS = 1000;

/** Adds the rows that probes find, and rebuilds the filter, since rows that it lacks seldom come alone. */
export class BloomRepair {
  /**
   * Whether the source had the last find that a rebuild could check. A loader may answer for missing ids too, with an
   * empty list say, and a scan would get through if such finds paid for more probes.
   */
  private isBelievable: boolean | Promise<boolean> | undefined;
  private lastFound: unknown;
  private isDue = false;
  private isClosed = false;
  private pauseMs = 0;
  private nextAt = -Infinity;
  private timer: Timer | undefined;
  /** The source must not run in the context of whoever found the row: it could see only that caller's tenant. */
  private readonly context = new AsyncResource('CacheGuardBloomRepair');

  constructor(
    private readonly name: string,
    private readonly store: BloomStore,
    private readonly builder: BloomBuilder,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Takes in a row that the filter lacks, and resolves to whether the find can be believed. Never rejects. */
  async found(id: unknown): Promise<boolean> {
    await this.store.add(printsToAdd(id, this.name));
    this.lastFound = id;
    if (!this.isDue && !this.isClosed) this.context.runInAsyncScope(() => this.schedule());
    return this.isBelievable ?? true;
  }

  close(): void {
    this.isClosed = true;
    this.timer?.cancel();
  }

  private schedule(): void {
    this.isDue = true;
    const waitMs = this.nextAt - this.clock.now();
    const isCalm = -waitMs > PAUSE_MS.longest;
    this.pauseMs = isCalm ? PAUSE_MS.first : Math.min(PAUSE_MS.longest, 2 * this.pauseMs);
    if (waitMs > 0) return void (this.timer = this.clock.after(waitMs, () => void this.rebuild()));
    const checked = this.rebuild();
    this.isBelievable ??= Promise.race([checked, sleep(FIRST_CHECK_MS, true, { ref: false })]);
  }

  private async rebuild(): Promise<boolean> {
    const { name, store } = this;
    const prints = printsToAsk(this.lastFound, name);
    let isBelievable = true;
    try {
      if (await this.builder.refresh()) isBelievable = (await store.mightContain(prints)).includes(true);
    } catch (error) {
      this.log.warn(`The Bloom filter "${name}" could not be rebuilt: ${messageOf(error)}`);
    }
    this.nextAt = this.clock.now() + this.pauseMs;
    this.isDue = false;
    return (this.isBelievable = isBelievable);
  }
}
