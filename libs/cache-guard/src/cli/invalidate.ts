import { CLEAR, type Change } from '../core/model/change.js';
import { storedNames } from '../core/model/cache-key.js';
import { withFoldedTags } from '../core/model/tags.js';
import { lagNamesOf } from '../core/tiers/replica-lag.js';
import { sendInSlices } from '../redis/connection/chunks.js';
import { LagLedger } from '../redis/lag-ledger.js';
import { createRedisTier } from '../redis/redis-tier.js';
import { EXIT, Failure } from './command-line.js';
import { json, shown } from './terminal.js';
import { environmentOf, WHERE, type NamespaceClient, type Invocation } from './namespace-client.js';

/** The command cannot know the app's `replicaLag`, so its records last for any that is likely. */
const LONGEST_LAG_MS = 24 * 3600 * 1000;

/** Deletes keys everywhere, and says which of them Redis did not have, since those may be mistyped. */
export async function deleteKeys(invocation: Invocation): Promise<void> {
  const { operands: keys, redis } = invocation;
  const known = await sendInSlices(keys, (some) => Promise.all(some.map((key) => isKnown(redis, key))));
  const notInRedis = keys.filter((_, at) => !known[at]);
  await publish(redis, changesOf('delete', keys));
  const lines = keys.map((key, at) => `Deleted ${shown(key)}${known[at] ? '' : ', though Redis had no such key'}`);
  await report(invocation, { keys, notInRedis }, lines);
}

/** Invalidates tags everywhere. */
export async function invalidateTags(invocation: Invocation): Promise<void> {
  const { operands: tags, redis } = invocation;
  await publish(redis, changesOf('tag', withFoldedTags(tags)));
  const lines = tags.map((tag) => `Invalidated the tag ${shown(tag)}`);
  await report(invocation, { tags }, lines);
}

/** Invalidates the namespace. The instances then remove its entries from Redis. */
export async function clear(invocation: Invocation): Promise<void> {
  const { namespace } = invocation.redis.target;
  await publish(invocation.redis, [CLEAR]);
  await report(invocation, { namespace }, [`Cleared the namespace ${shown(namespace)}`]);
}

function changesOf(kind: Change['kind'], names: readonly string[]): Change[] {
  return names.flatMap((given) => storedNames(given, kind).map((name) => ({ kind, name })));
}

/** A key with variants has a generation record. Where Redis does not say, the key counts as known. */
async function isKnown({ keys, router }: NamespaceClient, given: string): Promise<boolean> {
  const counts = storedNames(given, 'delete').map((key) => {
    const names = keys.entryKeys({ key, variant: '' });
    return router.use(names[0], (connection) => connection.send<number>('exists', names));
  });
  return (await Promise.all(counts)).some((count) => count !== 0);
}

/** Sends the changes as an instance does, by being one for a moment. */
async function publish({ target, keys, router }: NamespaceClient, changes: Change[]): Promise<void> {
  const isNoted = await new LagLedger(keys.lag, router).note(lagNamesOf(changes), LONGEST_LAG_MS);
  const warnings: string[] = [];
  const environment = environmentOf((warning) => warnings.push(warning));
  const tier = createRedisTier(target, environment, WHERE)!;
  await tier.start();
  const isPropagated = await tier.publish(changes);
  await tier.close();
  // Closing makes one more try.
  if (isNoted && (isPropagated || tier.outboxSize === 0)) return;
  // The rest of the tier's warning is about an app's reads.
  const cause = warnings[0]?.replace(/ Until it returns.*/, '') ?? '';
  throw new Failure(EXIT.failed, `Redis has not confirmed the invalidation, so run the command again. ${cause}`);
}

function report({ flags, terminal }: Invocation, result: object, lines: string[]): Promise<void> {
  return terminal.print(flags.json ? [json({ propagated: true, ...result })] : lines);
}
