import { checkedName } from '../model/cache-key.js';
import type { Dependencies, Proof } from '../model/dependencies.js';
import type { RowsRead } from '../model/dependency-collector.js';
import { LoadContext, ParentLoad } from '../model/parent-load.js';
import type { Policy } from '../policy/policy.js';
import type { CacheState } from '../state.js';
import { retain } from './drafts.js';
import type { Writer } from './writer.js';

/**
 * Runs a `@CachePut` method and stores its result, or deletes the key if the method threw or another write overlapped
 * it. Like a load's, the result depends on the entries, the rows and the context that the method has read.
 */
export async function runPut<T>(
  cache: CacheState & { readonly writer: Writer },
  name: string,
  policy: Policy,
  args: readonly unknown[],
  work: () => T | Promise<T>,
): Promise<T> {
  const { scope, writer, shared } = cache;
  const target = writer.targetOf(checkedName(name, policy.name), policy, args);
  let outcome!: { value: T } | { error: unknown };
  await writer.replace(target, async () => {
    const put = new Put(policy, scope.builder());
    try {
      const value = await scope.enterPut(put, work);
      outcome = { value };
      put.context.recorded?.finish();
      const draft = writer.draft(target, value, put);
      const proof = draft && put.collector?.proof;
      retain(shared, proof, draft?.keepMs ?? 0);
      return { draft, proof };
    } catch (error) {
      outcome = { error };
      return { draft: undefined, proof: undefined };
    } finally {
      put.ended = true;
      put.context.recorded?.end();
      scope.leave();
    }
  });
  if ('error' in outcome) throw outcome.error;
  return outcome.value;
}

/** One call of such a method. It has no limits of its own, and a load around it depends on all that it reads. */
class Put extends ParentLoad {
  readonly isStrict = this.outer?.isStrict ?? false;
  readonly tracks = this.policy.track || (this.outer?.tracks ?? false);
  readonly loader = this.policy;

  constructor(policy: Policy, outer: ParentLoad | undefined) {
    super(policy, outer, new LoadContext(false), 1);
  }

  override dependOn(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void {
    super.dependOn(key, dependencies, prove);
    this.outer?.dependOn(key, dependencies, prove);
  }

  override addTags(tags: readonly string[]): void {
    super.addTags(tags);
    this.outer?.addTags(tags);
  }

  override addRows(rows: RowsRead): void {
    if (this.policy.track) super.addRows(rows);
    if (this.outer?.tracks) this.outer.addRows(rows);
  }

  override markStale(): void {
    super.markStale();
    this.outer?.markStale();
  }
}
