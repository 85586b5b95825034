import { isNotFound } from '../../protection/client-errors.js';
import { commit, newEntry } from './store.js';
import { tagsWithoutResult } from './entry-factory.js';
import { isMissing, type Content, type Entry } from '../model/entry.js';
import type { Watch } from '../tiers/invalidation-log.js';
import type { Load, Result } from '../load/load.js';
import type { Outcome } from '../load/outcome.js';
import type { Read } from '../model/read-request.js';
import type { Runtime } from '../runtime.js';
import type { Lease } from '../tiers/shared-tier.js';

/** A load that the source has answered, with a value or a 4xx. */
interface Loaded {
  readonly read: Read<unknown>;
  readonly load: Load;
  readonly result: Result;
  readonly isBatch: boolean;
  readonly watch: Watch;
  readonly lease: Lease | undefined;
  /** The entry that Redis held before. */
  readonly old: Entry | undefined;
}

/** Stores what a load gave, or removes the old value where there is nothing to store in its place. */
export async function keep(runtime: Runtime, loaded: Loaded): Promise<Outcome> {
  const { journal, local } = runtime;
  const { read, load, result, watch, lease } = loaded;
  const { address } = read;
  const thrown = result.kind === 'answer';
  const content = contentOf(runtime, loaded);
  const entry = content && newEntry(runtime, address, content, lease);
  const isStored = entry !== undefined && entry.terms.keepMs > 0;
  const isGone = !load.tainted && (!isStored || isMissing(result.value, thrown));
  const withdraws = isGone && isOldValue(runtime, loaded.old ?? local.peek(address.id), read);

  let current: boolean;
  if (isStored && !load.tainted) {
    current = await commit(runtime, address, entry, lease, watch);
  } else {
    const held = load.tainted ? lease?.release() : await lease?.remove();
    current = held !== false && journal.isCurrent(watch, content?.tags ?? tagsWithoutResult(read));
    if (current && isGone) local.remove(address.id);
  }
  // Other instances would go on serving the old value. With no lease, Redis still has it too.
  if (withdraws && current) {
    await runtime.shared?.publish([{ kind: lease && runtime.canReadRedis ? 'forget' : 'delete', name: address.key }]);
  }
  const shareable = !load.context.isPrivate && (thrown || entry !== undefined);
  return { result, entry, shareable, since: watch.since, current };
}

/** Whether some instance could still answer with the entry, and it says more than that there is no such thing. */
function isOldValue({ clock }: Runtime, entry: Entry | undefined, { policy }: Read<unknown>): boolean {
  if (!entry || clock.now() >= entry.expiresAt + policy.staleIfErrorMs) return false;
  return !isMissing(entry.snapshot.copy(), entry.terms.thrown);
}

function contentOf({ drafter }: Runtime, { read, load, result, isBatch }: Loaded): Content | undefined {
  const { notes, isPrivate } = load.context;
  const thrown = result.kind === 'answer';
  // A batch loader's 404 says nothing about any one id.
  if (isPrivate || (thrown && (isBatch || !isNotFound(result.value)))) return undefined;
  return drafter.draft(read.policy, { value: result.value, thrown, notes, loadMs: load.durationMs }, read.args);
}
