import { toMs } from '../../support/duration.js';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import { is } from '../../support/rules.js';
import type { ValueCodec } from '../../values/codec.js';
import { boundKey } from '../../values/keys.js';
import type { Snapshot } from '../../values/snapshot.js';
import { isMissing, type Content } from '../model/entry.js';
import { lifetimeMs, type Policy } from '../policy/policy.js';
import type { Read } from '../model/read-request.js';

const MOST_TAGS = 1000;
const NOT_FOUND_TTL_MS = 60_000;

/** The tags of an untagged entry. */
export const NO_TAGS: readonly string[] = [];

/** What a loader or a writer produced. */
interface Product {
  readonly value: unknown;
  /** `value` is a 404 that was thrown. */
  readonly thrown: boolean;
  readonly notes: unknown;
  readonly loadMs: number;
}

/** The tags that are known before there is a result, or when there will be none. */
export function tagsWithoutResult({ policy, args }: Read<unknown>): readonly string[] {
  try {
    return tagsOf(policy, undefined, args);
  } catch {
    return NO_TAGS;
  }
}

function tagsOf({ tags }: Policy, result: unknown, args: readonly unknown[]): readonly string[] {
  if (tags === undefined) return NO_TAGS;
  const given = typeof tags === 'function' ? tags(result, ...args) : tags;
  if (!is.texts.accepts(given)) throw new TypeError(`it must return ${is.texts.expected}`);
  return given.map(boundKey);
}

/** Applies a policy to a result: whether it is stored, for how long and under which tags. */
export class EntryFactory {
  constructor(
    private readonly codec: ValueCodec,
    private readonly maxValueBytes: number,
    private readonly random: () => number,
    private readonly log: Log,
  ) {}

  /** `undefined` for a value that cannot be copied faithfully. Never throws. */
  draft(policy: Policy, product: Product, args: readonly unknown[]): Content | undefined {
    const { value, thrown, notes, loadMs } = product;
    let snapshot: Snapshot;
    try {
      snapshot = this.codec.capture(value);
    } catch (error) {
      this.notStored(policy, 'value', messageOf(error));
      return undefined;
    }

    let tags = NO_TAGS;
    let baseMs = 0;
    let option = 'tags';
    try {
      tags = tagsOf(policy, thrown ? undefined : value, args);
      option = 'unless';
      if (thrown || !policy.unless?.(value)) {
        option = 'ttl';
        baseMs = this.fits(policy, snapshot, tags) ? baseLifeMs(policy, product) : 0;
      }
    } catch (error) {
      this.notStored(policy, option, `its "${option}" function failed: ${messageOf(error)}`);
    }

    const share = this.random();
    const missing = isMissing(value, thrown);
    const lifeMs = jittered(baseMs, policy.jitter, share, missing);
    const freshMs = Math.min(lifeMs, jittered(policy.logicalTtlMs, policy.jitter, share, missing));
    const keepMs = lifeMs > 0 ? lifeMs + policy.staleIfErrorMs : 0;
    return { snapshot, thrown, notes, tags, freshMs, lifeMs, keepMs, loadMs, memory: policy.memory };
  }

  private fits(policy: Policy, { text }: Snapshot, tags: readonly string[]): boolean {
    if (tags.length > MOST_TAGS) {
      this.notStored(policy, 'tag count', `it has ${tags.length} tags, and the limit is ${MOST_TAGS}. Use wider tags.`);
      return false;
    }
    // A character takes at most three bytes, so most values need no counting.
    if (text.length * 3 > this.maxValueBytes && Buffer.byteLength(text) > this.maxValueBytes) {
      const cure = 'Cache a smaller value, or raise maxValueBytes.';
      this.notStored(policy, 'size', `the value as a whole is over ${this.maxValueBytes} bytes. ${cure}`);
      return false;
    }
    return true;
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
  const ms = typeof ttl === 'number' ? ttl : lifetimeMs(ttl(value));
  if (Number.isNaN(ms)) throw new TypeError("it must return a duration or 'never'");
  return ms;
}

function jittered(ms: number, jitter: number | string, share: number, missing: boolean): number {
  if (ms === 0 || ms === Infinity) return ms;
  const mostMs = typeof jitter === 'number' ? ms * jitter : toMs(jitter);
  // A duration chosen to spread long lifetimes must not multiply the short one of a missing row.
  return Math.ceil(ms + share * (missing ? Math.min(mostMs, ms) : mostMs));
}
