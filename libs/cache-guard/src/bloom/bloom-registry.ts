import { BloomBuilder } from './bloom-builder.js';
import { bloomSettings, fingerprintOf, type BloomFilter, type BloomFilterOptions } from './bloom-filter.js';
import { MemoryBloomStore } from './bloom-store.js';
import { CacheGuardError } from '../support/errors.js';
import type { Runtime } from '../core/runtime.js';

interface Registered {
  readonly filter: BloomFilter;
  readonly builder: BloomBuilder;
  /** Its first build threw. It answers "maybe" and keeps trying, and may be created again. */
  failed: boolean;
}

/** The Bloom filters of one cache, by name. */
export class BloomRegistry {
  private readonly byName = new Map<string, Registered>();
  private closed = false;

  constructor(private readonly runtime: Runtime) {}

  /** Registers the filter at once, and resolves when it is usable. */
  async create(name: string, options: BloomFilterOptions): Promise<BloomFilter> {
    const settings = bloomSettings(name, options);
    const earlier = this.byName.get(name);
    if (earlier && !earlier.failed) {
      throw new CacheGuardError('INVALID_USAGE', `There is already a Bloom filter named "${name}".`);
    }
    earlier?.builder.close();

    const { shared, clock, log, ambient } = this.runtime;
    const store = shared?.bloomStore(name) ?? new MemoryBloomStore(clock);
    const builder = new BloomBuilder(settings, store, clock, log);
    if (this.closed) builder.close();
    const filter: BloomFilter = {
      add: async (ids) => {
        const prints = [ids].flat().map((id) => fingerprintOf(id, name));
        const transaction = ambient.transaction();
        transaction?.defer('addition', () => store.add(prints));
        return { propagated: transaction ? true : await store.add(prints) };
      },
      mightContain: async (id) => store.mightContain(fingerprintOf(id, name)),
      rebuild: () => builder.rebuild(),
    };
    const registered = { filter, builder, failed: false };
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
    const registered = this.byName.get(name);
    if (registered) return registered.filter;
    throw new CacheGuardError(
      'INVALID_USAGE',
      `There is no Bloom filter named "${name}". Declare it with @BloomSource or createBloomFilter.`,
    );
  }

  close(): void {
    this.closed = true;
    for (const { builder } of this.byName.values()) builder.close();
  }
}
