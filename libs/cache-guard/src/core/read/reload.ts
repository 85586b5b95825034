import { boundKey } from '../../values/keys.js';
import type { Loaded } from '../load/fill.js';
import type { Singleflight } from '../load/singleflight.js';
import type { Change } from '../model/change.js';
import { NO_ARGS, type Loader } from '../model/request.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import type { Invalidator } from '../write/invalidator.js';
import type { Replacement, Writer } from '../write/writer.js';
import { countMissWithoutPartition } from './read-through.js';
import type { Reader } from './reader.js';

/** The parts of a cache that a reload uses. */
type Reloading = CacheState & { readonly reader: Reader; readonly writer: Writer; readonly invalidator: Invalidator };

/** The service's `refresh`: a load within the usual limits, whose result is written as `set` would write it. */
export async function reload(
  cache: Reloading,
  singleflight: Singleflight,
  name: string,
  policy: Policy,
  loader: Loader,
): Promise<unknown> {
  const { reader, writer, invalidator } = cache;
  const key = boundKey(name);
  const changes: Change[] = [{ kind: 'delete', name: key }];
  if (reader.bypassOf(policy)) {
    // The result cannot be stored, so the present value must go, unless the load says nothing new of the row.
    const value = await reader.value(name, '', policy, loader, NO_ARGS).catch(async (error: unknown) => {
      if (policy.classify(error) === 'not-found') await invalidator.invalidate(changes);
      throw error;
    });
    await invalidator.invalidate(changes);
    return value;
  }

  const request = reader.requestFor(key, policy, loader);
  let loaded!: Loaded;
  // Not an ordinary read, whose `fallback` would pass for a new value.
  const load = async (kind: 'private' | 'reload'): Promise<Replacement | undefined> => {
    const fill = singleflight.start(request, kind);
    const outcome = await singleflight.wait(fill, request);
    if (request.parent) singleflight.nested.report(request, fill, outcome);
    if (outcome.kind === 'failed') throw outcome.error;
    return replacementOf((loaded = outcome as Loaded));
  };
  if (request.isAlone) {
    countMissWithoutPartition(cache, request);
    if (await load('private')) await invalidator.invalidate(changes);
  } else {
    // The caller has probably just changed the row, which a replica may still lack.
    cache.lag.made(changes);
    request.call.explain?.({ fwd: 'request', detail: 'refresh', key });
    await writer.replace(request, () => load('reload'));
  }
  if (loaded.thrown) throw loaded.value;
  return loaded.value;
}

/** A load that says nothing new of the row leaves the entry. One that finds the row gone, or cannot be kept, deletes it. */
function replacementOf({ thrown, notFound, stale, unstorable, draft, proof }: Loaded): Replacement | undefined {
  if (stale || (thrown && !notFound)) return undefined;
  return { draft: thrown || unstorable ? undefined : draft, proof };
}
