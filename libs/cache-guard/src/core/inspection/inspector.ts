import type { Clock } from '../../support/clock.js';
import { FingerprintSet } from '../../support/fingerprint-set.js';
import { parseOptions, rule, rules } from '../../support/rules.js';
import { type CacheKeys, storedNames } from '../model/cache-key.js';
import { isPartitionTag } from '../model/partitions.js';
import { writtenTags } from '../model/tags.js';
import { isTrackedTag, trackingOf } from '../model/tracked-tags.js';
import { type VariantInfo, MOST_VARIANTS, variantName } from '../model/variant-info.js';
import type { LocalTier } from '../tiers/local-tier.js';
import type { SharedTier } from '../tiers/shared-tier.js';

const KEYS_RULES = rules({ prefix: rule('a string', (value) => typeof value === 'string') });

/** Tells what a read would be answered with, in both tiers. It counts nothing, and changes neither. */
export class Inspector {
  constructor(
    private readonly cacheKeys: CacheKeys,
    private readonly local: LocalTier,
    private readonly shared: SharedTier | undefined,
    private readonly clock: Clock,
  ) {}

  /** Each key with a live entry, once: L1's, and then Redis's. */
  async *keys(options: { prefix?: string } = {}): AsyncGenerator<string> {
    const { prefix = '' } = parseOptions<typeof options>(options, KEYS_RULES, 'keys');
    const seen = new FingerprintSet();
    await this.confirm();
    for (const key of this.local.keys()) {
      if (key.startsWith(prefix) && this.inMemory(key).length > 0 && seen.add(key)) yield key;
    }
    for await (const key of this.shared?.keys(prefix) ?? []) if (seen.add(key)) yield key;
  }

  /** The key's live variants, by name. */
  async inspect(name: string): Promise<VariantInfo[]> {
    const keys = storedNames(name, 'inspect');
    await this.confirm();
    const found = (await Promise.all(keys.map((key) => this.variantsOf(key)))).flat();
    const shown = found.slice(0, MOST_VARIANTS).sort((a, b) => (a.variant < b.variant ? -1 : 1));
    return shown.map((info) => ({
      ...info,
      tags: writtenTags(info.tags).filter((tag) => !isPartitionTag(tag) && !isTrackedTag(tag)),
      ...trackingOf(info.tags),
    }));
  }

  private async variantsOf(key: string): Promise<VariantInfo[]> {
    const held = this.inMemory(key).slice(0, MOST_VARIANTS);
    const found = new Map(held.map((info) => [info.variant, info]));
    for await (const stored of this.shared?.variantsOf(key) ?? []) {
      const known = found.get(stored.variant);
      if (!known && found.size >= MOST_VARIANTS) continue;
      // As in a read, a fresh entry in L1 comes first, and then the one in Redis.
      const served = known?.state === 'fresh' ? known : stored;
      found.set(stored.variant, { ...served, bytes: stored.bytes, inMemory: known?.inMemory ?? false, inRedis: true });
    }
    return [...found.values()];
  }

  private inMemory(key: string): VariantInfo[] {
    const now = this.clock.now();
    return this.local.idsOf(key).flatMap((id) => {
      const entry = this.local.peek(id);
      if (!entry || now >= entry.expiresAt) return [];
      return {
        variant: variantName(this.cacheKeys.fromId(key, id).variant),
        state: now < entry.freshUntil ? 'fresh' : 'stale',
        ageMs: Math.round(now - entry.bornAt),
        expiresInMs: Math.round(entry.expiresAt - now),
        tags: [...entry.tags],
        bytes: entry.snapshot.bytes,
        inMemory: true,
        inRedis: false,
      };
    });
  }

  /** After a freeze or an idle time, L1 may hold what was invalidated meanwhile. */
  private async confirm(): Promise<void> {
    if (this.shared && !this.shared.trust.holds(this.clock.now())) await this.shared.confirm();
  }
}
