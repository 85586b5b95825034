import { is } from '../../support/rules.js';
import { boundKey } from '../../values/keys.js';
import type { CacheKey } from '../model/cache-key.js';
import { NONE, type Code, type Dependencies } from '../model/dependencies.js';
import { partitionTag } from '../model/partitions.js';
import { withFoldedTags } from '../model/tag-spellings.js';
import type { Policy } from '../policy/policy.js';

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

/** An entry's own tags in their stored form, with that of its partition and those of the entries that it was built from. */
export function allTags({ cacheKey }: Subject, written: readonly string[], inherited: Dependencies): readonly string[] {
  const { partition } = cacheKey;
  const own = written.length === 0 ? NONE : storedTags(written);
  return union(partition === undefined ? own : [...own, partitionTag(partition)], inherited.tags);
}

/** The code of an entry's own method, with that of the entries that it was built from. */
export function allCode({ policy: { code } }: Subject, inherited: Dependencies): Code | undefined {
  return code && inherited.code ? union(code, inherited.code) : (code ?? inherited.code);
}

/** The dependencies of a result that has no draft, or is still to come. A `tags` function that fails adds none. */
export function dependenciesOf(subject: Subject, result: unknown, inherited: Dependencies): Dependencies {
  const { builtFrom, asOf } = inherited;
  const code = allCode(subject, inherited);
  try {
    return { tags: allTags(subject, tagsOf(subject, result), inherited), builtFrom, code, asOf };
  } catch {
    return { tags: allTags(subject, NONE, inherited), builtFrom, code, asOf };
  }
}

function union(own: readonly string[], inherited: readonly string[]): readonly string[] {
  if (own.length === 0 || inherited.length === 0) return own.length === 0 ? inherited : own;
  return [...new Set([...own, ...inherited])];
}
