import { foldCase } from '../../support/letter-case.js';
import { is } from '../../support/rules.js';
import { boundKey } from '../../values/keys.js';
import type { Policy } from '../policy/policy.js';
import type { CacheKey } from './cache-key.js';
import { EVERYTHING, NONE, type Dependencies } from './dependencies.js';
import { isPartitionTag, partitionTag } from './partitions.js';
import { isNoteTag } from './tracked-tags.js';

// Tags match whatever their letter case, because entries and invalidations both carry a tag in lower case. They carry
// it as it was written too, since that is all that releases up to 0.2.0 store and look for.

const PATH_TAG = /^http-path:[\w-]{43}$/;

/** Whether it is the tag that the interceptor gives a route's path. */
export function isPathTag(tag: string): boolean {
  return PATH_TAG.test(tag);
}

/** The tag in lower case. The cache's own tags, such as a partition's or a route's path's, have only one spelling. */
export function foldedTag(tag: string): string {
  const folded = foldCase(tag);
  return folded === tag || isPartitionTag(tag) || isPathTag(tag) || isNoteTag(tag) ? tag : folded;
}

/** The tags, with the lower-case spelling of each that has capitals. */
export function withFoldedTags(tags: readonly string[]): readonly string[] {
  if (tags.every((tag) => foldedTag(tag) === tag)) return tags;
  const spellings = new Set(tags);
  for (const tag of tags) spellings.add(foldedTag(tag));
  return [...spellings];
}

/** The tags as they were written, to show or to count. */
export function writtenTags(tags: readonly string[]): string[] {
  const added = new Set(tags.filter((tag) => foldedTag(tag) !== tag).map(foldedTag));
  return tags.filter((tag) => !added.has(tag));
}

/** A result with more tags is never stored. Listing them for its callers and outer entries would only cost time. */
const MOST_LISTED = 10_000;

/** A read or a write, as far as its entry depends on it. */
export interface Subject {
  readonly cacheKey: CacheKey;
  readonly policy: Policy;
  readonly args: readonly unknown[];
  /** A `set` that follows a miss of `get`. */
  readonly isFill?: true;
}

/** The user's tags as entries and invalidations carry them: also in lower case, and hashed if they are long. */
export function storedTags(tags: readonly string[]): readonly string[] {
  return withFoldedTags(tags).map(boundKey);
}

/** The tags that the policy gives a result, as they were written. It throws if a `tags` function fails. */
export function tagsOf(subject: Subject, result: unknown): readonly string[] {
  const { tags } = subject.policy;
  if (tags === undefined) return NONE;
  const given = typeof tags === 'function' ? tags(result, ...subject.args) : tags;
  if (!is.texts.accepts(given)) throw new TypeError(`it must return ${is.texts.expected}`);
  return given;
}

/** What an entry with these tags of its own depends on: also its partition, its method, and what it was built from. */
export function dependenciesWith(subject: Subject, written: readonly string[], inherited: Dependencies): Dependencies {
  const [{ partition }, { code: ownCode }] = [subject.cacheKey, subject.policy];
  const code = ownCode && inherited.code ? union(ownCode, inherited.code) : (ownCode ?? inherited.code);
  if (written.length > MOST_LISTED) return { ...inherited, builtFrom: EVERYTHING, code };
  const own = written.length === 0 ? NONE : storedTags(written);
  const tags = union(partition === undefined ? own : [...own, partitionTag(partition)], inherited.tags);
  return { tags, builtFrom: inherited.builtFrom, code, asOf: inherited.asOf };
}

/** The dependencies of a result that has no draft, or is still to come. A `tags` function that fails adds none. */
export function dependenciesOf(subject: Subject, result: unknown, inherited: Dependencies): Dependencies {
  try {
    return dependenciesWith(subject, tagsOf(subject, result), inherited);
  } catch {
    return dependenciesWith(subject, NONE, inherited);
  }
}

function union(own: readonly string[], inherited: readonly string[]): readonly string[] {
  if (own.length === 0 || inherited.length === 0) return own.length === 0 ? inherited : own;
  return [...new Set([...own, ...inherited])];
}
