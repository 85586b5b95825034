import type { Clock } from '../../support/clock.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { ValueCodec } from '../../values/codec.js';
import { HeldError, type Snapshot } from '../../values/snapshot.js';
import { EVERYTHING, NONE, type Dependencies } from '../model/dependencies.js';
import { isMissing, type Draft } from '../model/entry.js';
import { isPathTag, dependenciesWith, tagsOf, type Subject } from '../model/tags.js';
import type { Policy } from '../policy/policy.js';
import type { UnstorableReason } from '../telemetry/stats.js';
import type { Uncacheable } from '../telemetry/uncacheable.js';
import { baseLifeMs, jittered } from './ttl.js';

const MOST_TAGS = 1000;

/** What a loader or a writer produced. */
interface Product {
  readonly value: unknown;
  /** `value` is a 404 that was thrown. */
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly loadMs: number;
  /** The dependencies of the entries that it was built from. */
  readonly inherited: Dependencies;
  /** Other callers wait for a copy, so it is encoded even if it is too large to store. */
  readonly isShared: boolean;
  /** Why it is not known which rows it was built from. */
  readonly untracked?: string | undefined;
}

/** What a policy makes of one result. */
interface Terms {
  readonly tags: readonly string[];
  /** Its life before jitter. */
  readonly baseMs: number;
  readonly unstorable: UnstorableReason | undefined;
}

/** Applies a policy to a result: whether it is stored, for how long and under which tags. */
export class EntryFactory {
  constructor(
    private readonly codec: ValueCodec,
    private readonly maxValueBytes: number,
    private readonly random: () => number,
    private readonly clock: Clock,
    private readonly log: Log,
    private readonly uncacheable: Uncacheable,
  ) {}

  /** The draft, or why there is none: the value cannot be copied faithfully, or is too large to be worth copying. */
  draft(subject: Subject, product: Product): Draft | 'value' | 'size' {
    const { policy } = subject;
    const { value, thrown, notes, loadMs, inherited } = product;
    const snapshot = this.capture(policy, product);
    if (typeof snapshot === 'string') return snapshot;

    const bornAt = this.clock.now();
    const madeAt = performance.now();
    const terms = this.termsOf(subject, product);
    const unstorable =
      terms.unstorable ?? this.lackOfTags(policy, product, terms.tags) ?? this.excessOf(policy, snapshot, terms.tags);
    if (inherited.builtFrom === EVERYTHING) this.tooManyDependencies(policy);

    const { tags, builtFrom, code } = dependenciesWith(subject, terms.tags, inherited);
    const share = this.random();
    const missing = isMissing(value, thrown);
    const lifeMs = unstorable ? 0 : jittered(terms.baseMs, policy, share, missing);
    return {
      snapshot,
      text: snapshot.text,
      thrown,
      notes,
      tags,
      builtFrom,
      code,
      asOf: inherited.asOf,
      freshMs: Math.min(lifeMs, jittered(policy.logicalTtlMs, policy, share, missing)),
      lifeMs,
      keepMs: lifeMs > 0 ? lifeMs + policy.staleIfErrorMs : 0,
      loadMs,
      memory: policy.memory,
      compress: policy.compress,
      bornAt,
      madeAt,
      localOnly: snapshot instanceof HeldError,
      unstorable,
    };
  }

  private capture(policy: Policy, { value, thrown, isShared }: Product): Snapshot | 'value' | 'size' {
    let snapshot: Snapshot | undefined;
    try {
      snapshot = this.codec.capture(value, isShared ? Infinity : this.maxValueBytes);
    } catch (error) {
      const held = thrown ? HeldError.of(value, this.codec) : undefined;
      // The caller is to get the loader's own error, whatever `onUncacheable` says.
      return held ?? this.notStored(policy, 'value', messageOf(error), thrown);
    }
    return snapshot ?? this.tooLarge(policy);
  }

  /** What the policy's functions say of the result. */
  private termsOf(subject: Subject, product: Product): Terms {
    const { policy } = subject;
    const { value, thrown } = product;
    let tags = NONE;
    let option = 'tags';
    try {
      tags = tagsOf(subject, thrown ? undefined : value);
      option = 'unless';
      if (!thrown && policy.unless?.(value)) return { tags, baseMs: 0, unstorable: 'unless' };
      option = 'ttl';
      const baseMs = baseLifeMs(policy, value, thrown);
      return { tags, baseMs, unstorable: baseMs > 0 ? undefined : 'ttl' };
    } catch (error) {
      const cause = `its "${option}" function failed: ${messageOf(error)}`;
      return { tags, baseMs: 0, unstorable: this.notStored(policy, 'function', cause, thrown) };
    }
  }

  /** Nothing would invalidate a result that tracking has not followed, unless it has tags of its own. */
  private lackOfTags(policy: Policy, { untracked }: Product, tags: readonly string[]): 'untracked' | undefined {
    if (untracked === undefined || !tags.every(isPathTag)) return undefined;
    const cure = 'Give it "tags" of its own, or set "track: false" to let it live by its ttl.';
    return this.notStored(policy, 'untracked', `it cannot be tracked, since ${untracked}. ${cure}`, true);
  }

  /** The limit that the entry is over, if any. */
  private excessOf(policy: Policy, { text }: Snapshot, { length }: readonly string[]): UnstorableReason | undefined {
    if (length > MOST_TAGS) {
      return this.notStored(policy, 'tags', `it has ${length} tags, and the limit is ${MOST_TAGS}. Use wider tags.`);
    }
    // A character takes at most three bytes, so most values need no counting.
    const fits = text.length * 3 <= this.maxValueBytes || Buffer.byteLength(text) <= this.maxValueBytes;
    return fits ? undefined : this.tooLarge(policy);
  }

  private tooManyDependencies({ name }: Policy): void {
    this.log.warnOnce(
      `dependencies of ${name}`,
      `A result of "${name}" depends on too many cached entries or tags to list, so it is kept in memory only, until the ` +
        'next invalidation. Use smaller batches, or let its loader read the database.',
    );
  }

  private tooLarge(policy: Policy): 'size' {
    const cure = 'Cache a smaller value, or raise maxValueBytes.';
    return this.notStored(policy, 'size', `the value as a whole is over ${this.maxValueBytes} bytes. ${cure}`);
  }

  private notStored<R extends UnstorableReason>({ name }: Policy, reason: R, cause: string, onlyLog = false): R {
    const [topic, message] = [`${reason} of ${name}`, `A result of "${name}" is not cached: ${cause}`];
    if (onlyLog) this.log.warnOnce(topic, message);
    else this.uncacheable.report(topic, message);
    return reason;
  }
}
