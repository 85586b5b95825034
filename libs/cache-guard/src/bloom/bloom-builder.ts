import { AsyncResource } from 'node:async_hooks';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { Clock, Timer } from '../support/clock.js';
import { messageOf, refusal } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { printsToAdd, printsToAsk, type BloomSettings } from './bloom-filter.js';
import { BloomBitmap, type BloomBuild, type BloomStore } from './bloom-store.js';

/** How often to look whether the filter is due or has gone missing. */
const CHECK_MS = 2000;
const POLL_MS = 50;
const LONGEST_STRETCH_MS = 5;
const HEADROOM = 1.5;
/** A source that yields nothing for this long has hung, and must not keep every instance from building. */
const STALL_MS = 120_000;
/** The pause between two rebuilds for found rows. It doubles for as long as more are found. */
const REPAIR_PAUSE_MS = { first: 5000, longest: 600_000 };
/** How long the first finds wait for the rebuild that checks them. */
const FIRST_CHECK_MS = 1000;

/** Builds one filter from its source, and again whenever it is due, lost, or found to lack a row. */
export class BloomBuilder {
  private last: Promise<unknown> = Promise.resolve();
  private timer: Timer | undefined;
  private stallTimer: Timer | undefined;
  private failures = 0;
  private closed = false;
  /**
   * Whether the source had the last found row that a rebuild could check. A loader may answer for missing ids too, with
   * an empty list say, and a scan would get through if such finds paid for more probes.
   */
  private isBelievable: boolean | Promise<boolean> | undefined;
  private lastFound: unknown;
  private isRepairDue = false;
  private repairPauseMs = 0;
  private nextRepairAt = -Infinity;
  private repairTimer: Timer | undefined;
  /** The source must not run in the context of whoever found the row: it could see only that caller's tenant. */
  private readonly context = new AsyncResource('CacheGuardBloomRepair');

  constructor(
    private readonly settings: BloomSettings,
    private readonly store: BloomStore,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Resolves once a filter exists, whoever built it, or at once while Redis is away. */
  async start(): Promise<void> {
    try {
      await this.inTurn(() => this.buildWhenFree(() => Infinity));
    } finally {
      this.scheduleCheck();
    }
  }

  /** Builds anew. A build under way will not do, since it may have read the source too early. */
  async rebuild(): Promise<void> {
    const attempt = (): Promise<boolean> => this.inTurn(() => this.buildWhenFree(() => 0));
    // A build is lost if the process stalls for seconds, or Redis goes away. The old filter must not refuse ids then.
    if (!(await attempt()) && !(await attempt()) && !this.closed) await this.store.drop();
  }

  /**
   * Adds a row that a probe has found, and has the filter rebuilt, since rows that it lacks seldom come alone. Resolves
   * to whether the find can be believed. Never rejects.
   */
  async addFound(id: unknown): Promise<boolean> {
    await this.store.add(printsToAdd(id, this.settings.name));
    this.lastFound = id;
    if (!this.isRepairDue && !this.closed) this.context.runInAsyncScope(() => this.scheduleRepair());
    return this.isBelievable ?? true;
  }

  close(): void {
    this.closed = true;
    for (const timer of [this.timer, this.stallTimer, this.repairTimer]) timer?.cancel();
  }

  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.last.then(work);
    this.last = result.catch(() => undefined);
    return result;
  }

  private scheduleCheck(): void {
    if (this.closed) return;
    const { rebuildEveryMs } = this.settings;
    // Each attempt reads the whole source, so a failing one must not be repeated eagerly.
    const delayMs = Math.min(rebuildEveryMs, CHECK_MS * 2 ** this.failures);
    this.timer = this.clock.after(delayMs, () => {
      void this.inTurn(() => this.check()).then(() => this.scheduleCheck());
    });
  }

  private async check(): Promise<void> {
    try {
      const build = await this.store.begin(this.settings.rebuildEveryMs);
      if (build === 'fresh') this.failures = 0;
      if (typeof build !== 'string') await this.build(build);
    } catch (error) {
      this.warn(error);
    }
  }

  private scheduleRepair(): void {
    const { first, longest } = REPAIR_PAUSE_MS;
    this.isRepairDue = true;
    const waitMs = this.nextRepairAt - this.clock.now();
    this.repairPauseMs = -waitMs > longest ? first : Math.min(longest, 2 * this.repairPauseMs);
    if (waitMs > 0) return void (this.repairTimer = this.clock.after(waitMs, () => void this.repair()));
    const checked = this.repair();
    this.isBelievable ??= Promise.race([checked, sleep(FIRST_CHECK_MS, true, { ref: false })]);
  }

  /** Builds anew, unless another instance finishes a build first. Resolves to whether the source has the last find. */
  private async repair(): Promise<boolean> {
    const prints = printsToAsk(this.lastFound, this.settings.name);
    const askedAt = this.clock.now();
    let isBelievable = true;
    try {
      const isBuilt = await this.inTurn(() => this.buildWhenFree(() => this.clock.now() - askedAt));
      if (isBuilt) isBelievable = (await this.store.mightContain(prints)).includes(true);
    } catch (error) {
      this.warn(error);
    }
    this.nextRepairAt = this.clock.now() + this.repairPauseMs;
    this.isRepairDue = false;
    return (this.isBelievable = isBelievable);
  }

  private warn(error: unknown): void {
    this.log.warn(`The Bloom filter "${this.settings.name}" could not be rebuilt: ${messageOf(error)}`);
  }

  private async buildWhenFree(maxAgeMs: () => number): Promise<boolean> {
    while (!this.closed) {
      const build = await this.store.begin(maxAgeMs());
      if (typeof build !== 'string') return this.build(build);
      if (build !== 'busy') return build === 'fresh';
      await sleep(POLL_MS);
    }
    return false;
  }

  private async build(build: BloomBuild): Promise<boolean> {
    this.failures++;
    try {
      const capacity = Math.max(this.settings.capacity, build.previousCount * HEADROOM);
      let bitmap = await this.fill(capacity);
      // The ids are not kept, so a source that has outgrown the filter is read a second time.
      if (bitmap && bitmap.count > capacity) bitmap = await this.fill(bitmap.count * HEADROOM);
      if (!bitmap || !(await build.finish(bitmap))) return false;
      this.failures = 0;
      return true;
    } finally {
      build.end();
    }
  }

  private async fill(capacity: number): Promise<BloomBitmap | undefined> {
    if (this.closed) return undefined;
    const bitmap = new BloomBitmap(capacity, this.settings.errorRatePerSpelling);
    try {
      return await Promise.race([this.readSource(bitmap), this.stalled(bitmap)]);
    } finally {
      this.stallTimer?.cancel();
    }
  }

  private async readSource(bitmap: BloomBitmap): Promise<BloomBitmap | undefined> {
    const { name, source } = this.settings;
    let pauseAt = performance.now() + LONGEST_STRETCH_MS;
    let count = 0;
    for await (const id of await source()) {
      if (this.closed) return undefined;
      for (const print of printsToAdd(id, name)) bitmap.add(print);
      if (++count % 256 === 0 && performance.now() > pauseAt) {
        await nextTurn();
        pauseAt = performance.now() + LONGEST_STRETCH_MS;
      }
    }
    return bitmap;
  }

  private async stalled(bitmap: BloomBitmap): Promise<never> {
    for (let seen = -1; seen < bitmap.count;) {
      seen = bitmap.count;
      await new Promise<void>((resolve) => (this.stallTimer = this.clock.after(STALL_MS, resolve)));
    }
    throw refusal(
      'TIMEOUT',
      `The source of the Bloom filter "${this.settings.name}" has yielded nothing for two minutes.`,
    );
  }
}
