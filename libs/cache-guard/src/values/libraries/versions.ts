import type { Problem } from '../encode/unkeepable.js';

/**
 * Refuses the values of a library's version that is not among the `majors` that are tested. Its adapter reads private
 * fields, and could not tell one that has moved from one that is not set.
 */
export function untestedVersion(
  library: string,
  version: unknown,
  majors: readonly number[],
  cure: string,
): Problem | undefined {
  const major = typeof version === 'string' ? parseInt(version) : NaN;
  if (majors.includes(major)) return undefined;
  const found = Number.isNaN(major) ? `an unknown version of ${library}` : `${library} ${major}`;
  return { fault: `comes from ${found}, and the cache can copy only those of version ${majors.join(', ')}`, cure };
}
