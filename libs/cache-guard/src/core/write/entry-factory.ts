import type { Clock } from '../../support/clock.js';
import { toMs } from '../../support/duration.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { is } from '../../support/rules.js';
import type { ValueCodec } from '../../values/codec.js';
import { HeldError } from '../../values/held-error.js';
import { boundKey } from '../../values/keys.js';
import type { Snapshot } from '../../values/snapshot.js';
import { EVERYTHING, NONE, type Dependencies } from '../model/dependencies.js';
import { isMissing, type Draft } from '../model/entry.js';
import { DEFAULT_JITTER, lifetimeMs, type Policy } from '../policy/policy.js';

const MOST_TAGS = 1000;
const NOT_FOUND_TTL_MS = 60_000;

/** A read or a write, as far as its entry depends on it. */
interface Subject {
  readonly policy: Policy;
  readonly args: readonly unknown[];
}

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
}

/** The dependencies of a result that has no draft, or is still to come. A `tags` function that fails adds none. */
export function dependenciesOf(subject: Subject, result: unknown, inherited: Dependencies): Dependencies {
  try {
    return { tags: union(tagsOf(subject, result), inherited.tags), builtFrom: inherited.builtFrom };
  } catch {
    return inherited;
  }
}

function tagsOf(subject: Subject, result: unknown): readonly string[] {
  const { tags } = subject.policy;
  if (tags === undefined) return NONE;
  const given = typeof tags === 'function' ? tags(result, ...subject.args) : tags;
  if (!is.texts.accepts(given)) throw new TypeError(`it must return ${is.texts.expected}`);
  return given.map(boundKey);
}

function union(own: readonly string[], inherited: readonly string[]): readonly string[] {
  if (own.length === 0 || inherited.length === 0) return own.length === 0 ? inherited : own;
  return [...new Set([...own, ...inherited])];
}

/** Applies a policy to a result: whether it is stored, for how long and under which tags. */
export class EntryFactory {
  constructor(
    private readonly codec: ValueCodec,
    private readonly maxValueBytes: number,
    private readonly random: () => number,
    private readonly clock: Clock,
    private readonly log: Log,
  ) {}

  /** `undefined` for a value that cannot be copied faithfully, or is too large to be worth copying. Never throws. */
  draft(subject: Subject, product: Product): Draft | undefined {
    const { policy } = subject;
    const { value, thrown, notes, loadMs, inherited } = product;
    const snapshot = this.capture(policy, product);
    if (!snapshot) return undefined;

    const bornAt = this.clock.now();
    const madeAt = performance.now();
    let ownTags = NONE;
    let baseMs = 0;
    let option = 'tags';
    try {
      ownTags = tagsOf(subject, thrown ? undefined : value);
      option = 'unless';
      if (thrown || !policy.unless?.(value)) {
        option = 'ttl';
        baseMs = this.fits(policy, snapshot, ownTags) ? baseLifeMs(policy, product) : 0;
      }
    } catch (error) {
      this.notStored(policy, option, `its "${option}" function failed: ${messageOf(error)}`);
    }

    if (inherited.builtFrom === EVERYTHING) this.tooManyDependencies(policy);

    const share = this.random();
    const missing = isMissing(value, thrown);
    const lifeMs = jittered(baseMs, policy, share, missing);
    const freshMs = Math.min(lifeMs, jittered(policy.logicalTtlMs, policy, share, missing));
    const keepMs = lifeMs > 0 ? lifeMs + policy.staleIfErrorMs : 0;
    const tags = union(ownTags, inherited.tags);
    const { builtFrom } = inherited;
    return {
      snapshot,
      text: snapshot.text,
      thrown,
      notes,
      tags,
      builtFrom,
      freshMs,
      lifeMs,
      keepMs,
      loadMs,
      memory: policy.memory,
      bornAt,
      madeAt,
      localOnly: snapshot instanceof HeldError,
    };
  }

  private capture(policy: Policy, { value, thrown, isShared }: Product): Snapshot | undefined {
    try {
      const snapshot = this.codec.capture(value, isShared ? Infinity : this.maxValueBytes);
      if (!snapshot) this.tooLarge(policy);
      return snapshot;
    } catch (error) {
      const held = thrown ? HeldError.of(value, this.codec) : undefined;
      if (!held) this.notStored(policy, 'value', messageOf(error));
      return held;
    }
  }

  private fits(policy: Policy, { text }: Snapshot, tags: readonly string[]): boolean {
    if (tags.length > MOST_TAGS) {
      this.notStored(policy, 'tag count', `it has ${tags.length} tags, and the limit is ${MOST_TAGS}. Use wider tags.`);
      return false;
    }
    // A character takes at most three bytes, so most values need no counting.
    if (text.length * 3 <= this.maxValueBytes || Buffer.byteLength(text) <= this.maxValueBytes) return true;
    this.tooLarge(policy);
    return false;
  }

  private tooManyDependencies({ name }: Policy): void {
    this.log.warnOnce(
      `dependencies of ${name}`,
      `A result of "${name}" is built from too many cached entries to list, so it is kept in memory only, until the ` +
        'next invalidation. Use smaller batches, or let its loader read the database.',
    );
  }

  private tooLarge(policy: Policy): void {
    const cure = 'Cache a smaller value, or raise maxValueBytes.';
    this.notStored(policy, 'size', `the value as a whole is over ${this.maxValueBytes} bytes. ${cure}`);
  }

  private notStored({ name }: Policy, topic: string, reason: string): void {
    this.log.warnOnce(`${topic} of ${name}`, `A result of "${name}" is returned but not cached: ${reason}`);
  }
}

function baseLifeMs({ ttl, notFoundTtlMs }: Policy, { value, thrown }: Product): number {
  if (!isMissing(value, thrown)) return ttlOf(ttl, value);
  if (notFoundTtlMs !== undefined) return notFoundTtlMs;
  try {
    return Math.min(NOT_FOUND_TTL_MS, ttlOf(ttl, thrown ? undefined : value));
  } catch {
    // A function written for real results need not cope with their absence.
    return NOT_FOUND_TTL_MS;
  }
}

function ttlOf(ttl: Policy['ttl'], value: unknown): number {
  const given = typeof ttl === 'number' ? ttl : ttl(value);
  // A time left, such as a token's, may have run out.
  const ms = typeof given === 'number' ? Math.max(0, given) : lifetimeMs(given);
  if (Number.isNaN(ms)) throw new TypeError("it must return a duration or 'never'");
  return ms;
}

function jittered(ms: number, { jitter, ttl }: Policy, share: number, missing: boolean): number {
  if (ms === 0 || ms === Infinity) return ms;
  if (typeof jitter === 'number') return shortened(ms, share * jitter * ms);
  // A lifetime that was worked out from the result is a limit, even where the jitter says to add.
  if (typeof ttl === 'function') return shortened(ms, share * Math.min(toMs(jitter), ms * DEFAULT_JITTER));
  // A duration chosen to spread long lifetimes must not multiply the short one of a missing row.
  return Math.ceil(ms + share * (missing ? Math.min(toMs(jitter), ms) : toMs(jitter)));
}

function shortened(ms: number, byMs: number): number {
  return Math.max(1, Math.floor(ms - byMs));
}
