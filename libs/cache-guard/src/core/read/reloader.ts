import type { Loaded } from '../load/outcome.js';
import { NO_ARGS, type Loader, type ReadRequest } from '../model/request.js';
import type { Change } from '../model/change.js';
import type { Policy } from '../policy/policy.js';
import type { ReplicaLag } from '../tiers/replica-lag.js';
import type { Invalidator } from '../write/invalidator.js';
import type { Replacement, Writer } from '../write/writer.js';
import type { NestedReads } from './nested-reads.js';
import type { Reader } from './reader.js';
import type { Requests } from './requests.js';
import type { Singleflight } from './singleflight.js';

/** The service's `refresh`: a load within the usual limits, whose result is written as `set` would write it. */
export class Reloader {
  constructor(
    private readonly requests: Requests,
    private readonly reader: Reader,
    private readonly singleflight: Singleflight,
    private readonly nested: NestedReads,
    private readonly writer: Writer,
    private readonly invalidator: Invalidator,
    private readonly lag: ReplicaLag | undefined,
  ) {}

  async reload(key: string, policy: Policy, loader: Loader): Promise<unknown> {
    const changes: Change[] = [{ kind: 'delete', name: key }];
    if (this.requests.bypassOf(policy)) return this.bypass(key, policy, loader, changes);
    const request = this.requests.of(key, '', this.requests.call(policy, loader, undefined, NO_ARGS));
    const loaded = await (request.cacheKey.cacheable
      ? this.replace(request, changes)
      : this.withoutPartition(request, changes));
    if (loaded.thrown) throw loaded.value;
    return loaded.value;
  }

  private async replace(request: ReadRequest, changes: readonly Change[]): Promise<Loaded> {
    // The caller has probably just changed the row, which a replica may still lack.
    this.lag?.made(changes);
    request.call.explain?.({ fwd: 'request', detail: 'refresh', key: request.cacheKey.key });
    let loaded!: Loaded;
    await this.writer.replace(request, async () => replacementOf((loaded = await this.load(request, 'reload'))));
    return loaded;
  }

  /** The result cannot be stored, so the present value must go, unless the load says nothing new of the row. */
  private async bypass(key: string, policy: Policy, loader: Loader, changes: readonly Change[]): Promise<unknown> {
    const value = await this.reader.value(key, '', policy, loader, NO_ARGS).catch(async (error: unknown) => {
      if (policy.classify(error) === 'not-found') await this.invalidator.invalidate(changes);
      throw error;
    });
    await this.invalidator.invalidate(changes);
    return value;
  }

  /** Not an ordinary read, whose `fallback` would pass for a new value. */
  private async withoutPartition(request: ReadRequest, changes: readonly Change[]): Promise<Loaded> {
    this.requests.missedWithoutPartition(request);
    const loaded = await this.load(request, 'private');
    if (replacementOf(loaded)) await this.invalidator.invalidate(changes);
    return loaded;
  }

  private async load(request: ReadRequest, kind: 'private' | 'reload'): Promise<Loaded> {
    const fill = this.singleflight.alone(request, kind);
    const outcome = await this.singleflight.wait(fill, request);
    if (request.parent) this.nested.report(request, fill, outcome);
    if (outcome.kind === 'failed') throw outcome.error;
    return outcome as Loaded;
  }
}

/** A load that says nothing new of the row leaves the entry. One that finds the row gone, or cannot be kept, deletes it. */
function replacementOf({ thrown, notFound, stale, unstorable, draft, proof }: Loaded): Replacement | undefined {
  if (stale || (thrown && !notFound)) return undefined;
  return { draft: thrown || unstorable ? undefined : draft, proof };
}
