import { InputRecorder, withInputs } from '../../inputs/inputs.js';
import type { Breaker } from '../../protection/breaker.js';
import { INDEPENDENT, type Dependencies, type Proof } from '../model/dependencies.js';
import type { ChildRead, LoadListener, ParentLoad, RowsRead } from '../model/parent-load.js';
import type { Policy } from '../policy/policy.js';
import type { InputReport } from '../write/input-report.js';
import type { Subject } from '../model/tags.js';
import type { Replacement, Writer } from '../write/writer.js';
import { DependencyCollector } from './dependency-collector.js';
import type { LoadScope } from './load-scope.js';

const DELETE: Replacement = { draft: undefined, proof: undefined };

/** Runs `@CachePut` methods. Like a load's, their result depends on the entries and the context that they read. */
export class Puts {
  constructor(
    private readonly scope: LoadScope,
    private readonly writer: Writer,
    private readonly report: InputReport,
  ) {}

  /** Runs `work` and stores its result, or deletes the key if the work threw or another write overlapped it. */
  async run<T>(target: Subject, work: () => T | Promise<T>): Promise<T> {
    let outcome!: { value: T } | { error: unknown };
    await this.writer.replace(target, async () => {
      const put = new Put(target.policy, this.scope.builder());
      try {
        outcome = { value: await this.scope.enterPut(put, work) };
        return this.replacementOf(target, outcome.value, put);
      } catch (error) {
        outcome = { error };
        return DELETE;
      } finally {
        put.end();
        this.scope.leave();
      }
    });
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }

  private replacementOf(target: Subject, value: unknown, { recorder, collector, isStale }: Put): Replacement {
    const { group } = target.policy;
    recorder.finish();
    const draft = this.writer.draft(target, value, collector?.dependencies ?? INDEPENDENT, collector?.unexcused);
    if (!draft) return DELETE;
    if (isStale || !this.report.admits(group, recorder, false)) {
      group.uncached.unstorable[isStale ? 'stale' : 'context']++;
      return DELETE;
    }
    const proof = collector?.proof;
    if (proof) this.writer.retain(proof, draft);
    return { draft: { ...draft, notes: withInputs(undefined, recorder.inputs) }, proof };
  }
}

/** One call, as the reads inside it see it. It has no limits of its own, and passes on what concerns a load around it. */
class Put implements ParentLoad {
  readonly recorder = new InputRecorder();
  readonly children: Iterable<ChildRead> = [];
  collector: DependencyCollector | undefined;
  ended = false;
  isStale = false;

  constructor(
    private readonly policy: Policy,
    readonly outer: ParentLoad | undefined,
  ) {}

  get ignoresContext(): boolean {
    return !this.policy.partition;
  }

  get loader(): object {
    return this.policy;
  }

  get isStrict(): boolean {
    return this.outer?.isStrict ?? false;
  }

  get tracks(): boolean {
    return this.policy.track || (this.outer?.tracks ?? false);
  }

  get longestMs(): number {
    return Math.max(this.policy.timeoutMs, this.outer?.longestMs ?? 0);
  }

  end(): void {
    this.ended = true;
    this.recorder.end();
  }

  dependOn(key: string, dependencies: Dependencies, prove: () => Promise<Proof | undefined>): void {
    this.collect().add(key, dependencies, prove);
    this.outer?.dependOn(key, dependencies, prove);
  }

  addTags(tags: readonly string[]): void {
    this.collect().addTags(tags);
    this.outer?.addTags(tags);
  }

  addRows(rows: RowsRead): void {
    if (this.policy.track) this.collect().addRows(rows);
    if (this.outer?.tracks) this.outer.addRows(rows);
  }

  markStale(): void {
    this.isStale = true;
    this.outer?.markStale();
  }

  waitFor(child: ChildRead): () => void {
    return this.outer?.waitFor(child) ?? (() => {});
  }

  isLoading(id: string): boolean {
    return this.outer?.isLoading(id) ?? false;
  }

  isProbing(breaker: Breaker): boolean {
    return this.outer?.isProbing(breaker) ?? false;
  }

  markUncommitted(owner: ParentLoad | undefined): void {
    this.outer?.markUncommitted(owner);
  }

  heardFromDatabase(error?: unknown): void {
    this.outer?.heardFromDatabase(error);
  }

  onLoaded(listener: LoadListener): void {
    this.outer?.onLoaded(listener);
  }

  private collect(): DependencyCollector {
    return (this.collector ??= new DependencyCollector(1));
  }
}
