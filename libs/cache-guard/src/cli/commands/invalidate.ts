import { CLEAR, type Change } from '../../core/model/change.js';
import { storedNames } from '../../core/model/cache-key.js';
import { withFoldedTags } from '../../core/model/tags.js';
import { lagNamesOf } from '../../core/tiers/replica-lag.js';
import { sendInSlices } from '../../redis/connection/chunks.js';
import { LagLedger } from '../../redis/lag-ledger.js';
import { createRedisTier } from '../../redis/redis-tier.js';
import { EXIT, Failure } from '../failure.js';
import { json, shown } from '../output/text.js';
import { environmentOf, WHERE } from '../redis/environment.js';
import type { Session } from '../redis/session.js';
import type { Invocation } from './command.js';

/** The command cannot know the app's `replicaLag`, so its records last for any that is likely. */
const LONGEST_LAG_MS = 24 * 3600 * 1000;

/** Deletes keys everywhere, and says which of them Redis did not have, since those may be mistyped. */
export async function deleteKeys(invocation: Invocation): Promise<void> {
  const { operands: keys, session } = invocation;
  const known = await sendInSlices(keys, (some) => Promise.all(some.map((key) => isKnown(session, key))));
  const notInRedis = keys.filter((_, at) => !known[at]);
  await publish(session, changesOf('delete', keys));
  const lines = keys.map((key, at) => `Deleted ${shown(key)}${known[at] ? '' : ', though Redis had no such key'}`);
  await report(invocation, { keys, notInRedis }, lines);
}

/** Invalidates tags everywhere. */
export async function invalidateTags(invocation: Invocation): Promise<void> {
  const { operands: tags, session } = invocation;
  await publish(session, changesOf('tag', withFoldedTags(tags)));
  await report(
    invocation,
    { tags },
    tags.map((tag) => `Invalidated the tag ${shown(tag)}`),
  );
}

/** Invalidates the namespace. The instances then remove its entries from Redis. */
export async function clear(invocation: Invocation): Promise<void> {
  const { namespace } = invocation.session.target;
  await publish(invocation.session, [CLEAR]);
  await report(invocation, { namespace }, [`Cleared the namespace ${shown(namespace)}`]);
}

function changesOf(kind: Change['kind'], names: readonly string[]): Change[] {
  return names.flatMap((given) => storedNames(given, kind).map((name) => ({ kind, name })));
}

/** A key with variants has a generation record. Where Redis does not say, the key counts as known. */
async function isKnown({ keys, router }: Session, given: string): Promise<boolean> {
  const counts = storedNames(given, 'delete').map((key) => {
    const names = keys.entryKeys({ key, variant: '' });
    return router.use(names[0], (connection) => connection.send<number>('exists', names));
  });
  return (await Promise.all(counts)).some((count) => count !== 0);
}

/** Sends the changes as an instance does, by being one for a moment. */
async function publish({ target, keys, router }: Session, changes: Change[]): Promise<void> {
  const isNoted = await new LagLedger(keys.lag, router).note(lagNamesOf(changes), LONGEST_LAG_MS);
  const warnings: string[] = [];
  const tier = createRedisTier(
    target,
    environmentOf((warning) => warnings.push(warning)),
    WHERE,
  )!;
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
