import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import { ApplicationConfig, HttpAdapterHost, LazyModuleLoader } from '@nestjs/core';
import { Cache } from '../core/cache.js';
import type { ParsedPolicy } from '../core/policy/policy-options.js';
import { Databases } from '../databases/databases.js';
import type { Clock } from '../support/clock.js';
import { Edge } from './edge/edge.js';
import { Ignored } from './http/neutral-names.js';
import { ResponseSender } from './http/response-sender.js';
import type { CacheScope } from './http/scope.js';
import type { Patches } from './internals/patches.js';
import { type ParsedModuleOptions, CACHE_GUARD_OPTIONS, CACHE_GUARD_PATCHES } from './module-options.js';
import { UnitsOfWork } from './internals/units-of-work.js';

/** A Bloom filter that is still being built lets every id pass, so the app can safely start without it. */
const LONGEST_FILTER_WAIT_MS = 10_000;
const POLL_MS = 10;

/** The state that the decorated methods and cached routes of one app share. */
@Injectable()
export class CacheGuardApp {
  readonly namespace: string | undefined;
  readonly version: string | number | undefined;
  readonly defaults: ParsedPolicy & { scope?: CacheScope };
  readonly databases: Databases;
  readonly ignored: Ignored;
  readonly edge: Edge;
  readonly startup: Startup;
  readonly units: UnitsOfWork;
  readonly evictions: PendingEvictions;
  private responseSender?: ResponseSender;
  private runningModules = 2;

  constructor(
    @Inject(Cache) readonly cache: Cache,
    @Inject(ApplicationConfig) readonly config: ApplicationConfig,
    @Inject(HttpAdapterHost) readonly adapterHost: HttpAdapterHost,
    @Inject(LazyModuleLoader) readonly lazyLoader: LazyModuleLoader,
    @Inject(CACHE_GUARD_PATCHES) readonly patches: Patches,
    @Inject(CACHE_GUARD_OPTIONS) options: ParsedModuleOptions,
  ) {
    this.namespace = options.namespace;
    this.version = options.version;
    this.defaults = options.defaults ?? {};
    this.databases = new Databases(cache);
    this.ignored = new Ignored(options.ignore);
    this.edge = new Edge(cache, config, this.ignored, patches);
    this.startup = new Startup(cache.clock);
    this.units = new UnitsOfWork(cache.scope);
    this.evictions = new PendingEvictions(cache);
  }

  /** Created for the first cached response, since not every app has an HTTP adapter. */
  get sender(): ResponseSender {
    return (this.responseSender ??= new ResponseSender(this.adapterHost.httpAdapter, this.patches, this.cache));
  }

  /**
   * Closes the cache after every other module's shutdown hook, which may still invalidate. Nest 10 stops modules in the
   * order that it started them in, and later versions in reverse. So the first and the last module both report here.
   */
  async moduleStopped(): Promise<void> {
    if (--this.runningModules <= 0) await this.close();
  }

  /** Closes the cache once the writes under way have evicted, and undoes the app's patches. */
  async close(): Promise<void> {
    try {
      await this.evictions.finish();
      this.databases.close();
      await this.cache.close();
    } finally {
      // Last, since closing the cache refuses the loads under way, and those refusals must still become 503s.
      await this.patches.close();
    }
  }
}

/** Delays cache warming and Bloom filter builds until every provider has run `onModuleInit`. */
class Startup {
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

interface PendingEviction {
  readonly where: string;
  /** Evicts what can be named without the call's result. Never rejects. */
  evict(): Promise<unknown>;
}

/** The calls of `@CacheEvict` and `@CachePut` methods that are under way. Any of them may have written already. */
class PendingEvictions {
  /** How long a closing app waits for them. Docker allows 10 s for the whole shutdown. */
  maxWaitMs = 3000;
  private readonly calls = new Set<PendingEviction>();

  constructor(private readonly cache: Cache) {}

  /** Notes a call until the returned function is called. */
  add(where: string, evict: PendingEviction['evict']): () => void {
    const call = { where, evict };
    this.calls.add(call);
    return () => void this.calls.delete(call);
  }

  /** Gives the calls, and the transactions that hold changes back, time to end. Then it evicts for those that have not. */
  async finish(): Promise<void> {
    // Without Redis, no entry outlives the app.
    if (this.cache.stats().redis === 'none') return;
    const { transactions, log } = this.cache;
    const isBusy = (): boolean => this.calls.size > 0 || transactions.holdChanges;
    for (const end = performance.now() + this.maxWaitMs; isBusy() && performance.now() < end;) await sleep(POLL_MS);
    if (!isBusy()) return;
    const late = [...this.calls];
    const names = [...new Set(late.map(({ where }) => where))].join(', ') || 'a transaction';
    log.warn(`Closing before the end of ${names}. Its evictions are made now, so a later write goes unnoticed.`);
    await Promise.all([...late.map((call) => call.evict()), transactions.endDeclared()]);
  }
}
