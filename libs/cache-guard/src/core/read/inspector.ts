import { FingerprintSet } from '../../support/fingerprint-set.js';
import { parseOptions, rule, rules } from '../../support/rules.js';
import { storedNames } from '../model/cache-key.js';
import { isPartitionTag } from '../model/partitions.js';
import { writtenTags } from '../model/tags.js';
import { isTrackedTag, trackingOf } from '../model/tracked-tags.js';
import { MOST_VARIANTS, variantName, type VariantInfo } from '../model/variant-info.js';
import type { CacheState } from '../state.js';

const KEYS_RULES = rules({ prefix: rule('a string', (value) => typeof value === 'string') });

/** Each key with a live entry, once: L1's, and then Redis's. */
export async function* liveKeys(state: CacheState, options: { prefix?: string } = {}): AsyncGenerator<string> {
  const { prefix = '' } = parseOptions<typeof options>(options, KEYS_RULES, 'keys');
  const seen = new FingerprintSet();
  await confirm(state);
  for (const key of state.local.keys()) {
    if (key.startsWith(prefix) && inMemory(state, key).length > 0 && seen.add(key)) yield key;
  }
  for await (const key of state.shared?.keys(prefix) ?? []) if (seen.add(key)) yield key;
}

/** The key's live variants, by name, as a read would find them in both tiers. It counts nothing, and changes neither. */
export async function inspectKey(state: CacheState, name: string): Promise<VariantInfo[]> {
  const keys = storedNames(name, 'inspect');
  await confirm(state);
  const found = (await Promise.all(keys.map((key) => variantsOf(state, key)))).flat();
  const shown = found.slice(0, MOST_VARIANTS).sort((a, b) => (a.variant < b.variant ? -1 : 1));
  return shown.map((info) => ({
    ...info,
    tags: writtenTags(info.tags).filter((tag) => !isPartitionTag(tag) && !isTrackedTag(tag)),
    ...trackingOf(info.tags),
  }));
}

async function variantsOf(state: CacheState, key: string): Promise<VariantInfo[]> {
  const held = inMemory(state, key).slice(0, MOST_VARIANTS);
  const found = new Map(held.map((info) => [info.variant, info]));
  for await (const stored of state.shared?.variantsOf(key) ?? []) {
    const known = found.get(stored.variant);
    if (!known && found.size >= MOST_VARIANTS) continue;
    // As in a read, a fresh entry in L1 comes first, and then the one in Redis.
    const served = known?.state === 'fresh' ? known : stored;
    found.set(stored.variant, { ...served, bytes: stored.bytes, inMemory: known?.inMemory ?? false, inRedis: true });
  }
  return [...found.values()];
}

function inMemory(state: CacheState, key: string): VariantInfo[] {
  const now = state.clock.now();
  return state.local.idsOf(key).flatMap((id) => {
    const entry = state.local.peek(id);
    if (!entry || now >= entry.expiresAt) return [];
    return {
      variant: variantName(state.keys.fromId(key, id).variant),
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
async function confirm(state: CacheState): Promise<void> {
  if (state.shared && !state.shared.trust.holds(state.clock.now())) await state.shared.confirm();
}
