import type { Clock } from '../support/clock.js';
import { CacheGuardError } from '../support/errors.js';
import type { Log } from '../support/log.js';
import { checkListSize } from '../support/rules.js';
import { BloomBuilder } from './bloom-builder.js';
import { bloomSettings, printsToAdd, printsToAsk, type BloomFilter, type BloomFilterOptions } from './bloom-filter.js';
import { BloomProbes } from './bloom-probes.js';
import type { BloomStore } from './bloom-store.js';

const PROBE_RATE = 5;

interface Registered {
  readonly filter: BloomFilter;
  readonly store: BloomStore;
  readonly builder: BloomBuilder;
  readonly probes: BloomProbes;
  /** Its first build threw. It answers "maybe" and keeps trying, and may be created again. */
  failed: boolean;
}

/** The Bloom filters of one cache, by name. */
export class BloomRegistry {
  private readonly byName = new Map<string, Registered>();
  private readonly fed = new Set<string>();
  private closed = false;

  constructor(
    private readonly storeOf: (name: string) => BloomStore,
    /** Holds an addition back until the caller's transaction ends; `false` outside of one. */
    private readonly defer: (add: () => Promise<unknown>) => boolean,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** Registers the filter at once, and resolves when it is usable. */
  async create(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    const settings = bloomSettings(name, options);
    const earlier = this.byName.get(name);
    if (earlier && !earlier.failed) {
      throw new CacheGuardError('INVALID_USAGE', `There is already a Bloom filter named "${name}".`);
    }
    earlier?.builder.close();

    const store = this.storeOf(name);
    const builder = new BloomBuilder(settings, store, this.clock, this.log);
    if (this.closed) builder.close();
    const filter: BloomFilter = {
      add: async (ids) => {
        if (Array.isArray(ids)) checkListSize(ids.length, `the Bloom filter "${name}"`);
        const prints = [ids].flat().flatMap((id) => printsToAdd(id, name));
        return { propagated: this.defer(() => store.add(prints)) || (await store.add(prints)) };
      },
      mightContain: async (id) => (await this.mightContain(name, [id]))[0]!,
      rebuild: () => builder.rebuild(),
    };
    const probeRate = (): number => settings.probeRate ?? (this.fed.has(name) ? 0 : PROBE_RATE);
    const probes = new BloomProbes(probeRate, (id) => builder.addFound(id), this.clock);
    const registered = { filter, store, builder, probes, failed: false };
    this.byName.set(name, registered);
    try {
      await builder.start();
    } catch (error) {
      registered.failed = true;
      throw error;
    }
    return filter;
  }

  get(name: string): BloomFilter {
    return this.registered(name).filter;
  }

  /** Whether each id might exist. It throws at once for an unknown filter or a bad id. */
  mightContain(name: string, ids: readonly unknown[]): Promise<boolean[]> {
    const { store } = this.registered(name);
    const spellings = ids.map((id) => printsToAsk(id, name));
    return store.mightContain(spellings.flat()).then((answers) => {
      let at = 0;
      return spellings.map(({ length }) => answers.slice(at, (at += length)).includes(true));
    });
  }

  probesOf(name: string): BloomProbes {
    return this.registered(name).probes;
  }

  /** Says that the database adds every new row to the filter, which by default then needs no probes. */
  markFed(name: string): void {
    this.fed.add(name);
  }

  /** Lets every id pass until the filter is rebuilt, even if only other instances declare it. */
  drop(name: string): Promise<boolean> {
    return (this.byName.get(name)?.store ?? this.storeOf(name)).drop();
  }

  close(): void {
    this.closed = true;
    for (const { builder } of this.byName.values()) builder.close();
  }

  private registered(name: string): Registered {
    const registered = this.byName.get(name);
    if (registered) return registered;
    throw new CacheGuardError(
      'INVALID_USAGE',
      `There is no Bloom filter named "${name}". Declare it with @BloomSource or createBloomFilter.`,
    );
  }
}
