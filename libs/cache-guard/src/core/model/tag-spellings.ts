import { foldCase } from '../../support/letter-case.js';
import { isPartitionTag } from './partitions.js';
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
